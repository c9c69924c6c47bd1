//! From a file to a decision: the readers, and the commands as a user runs them.

#![cfg(feature = "cli")]

mod columns;
mod commands;
mod files;
mod folders;
mod fuzz;
mod prediction;
mod tables;

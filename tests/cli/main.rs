//! From a file to a decision: the readers, and the commands as a user runs them.

#![cfg(feature = "cli")]

mod commands;
mod files;
mod fuzz;
mod tables;

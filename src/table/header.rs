//! A table's columns by name and position.

use foldhash::HashMap;

use super::cell;
use crate::error::ensure;
use crate::{Error, Result};

/// The columns of a file.
#[derive(Clone, Debug)]
pub struct Header {
    pub width: usize,
    pub names: Option<Vec<String>>,
}

impl Header {
    /// A column's name, or what pandas calls one whose name is empty.
    pub fn name(&self, column: usize) -> Option<String> {
        self.names.as_ref().map(|names| name_of(names, column))
    }

    /// A column as messages call it.
    pub fn title(&self, column: usize) -> String {
        match self.names.as_ref().map(|names| &names[column]).filter(|name| !name.is_empty()) {
            Some(name) => format!("column {}", cell::quote(name)),
            None => format!("column {column}"),
        }
    }

    /// The column that the user means by a name, or by a position from 0 or from -1.
    pub fn find(&self, given: &str) -> Result<usize> {
        if let Some(column) = NameIndex::new(self.names.as_deref().unwrap_or_default()).find(given)? {
            return Ok(column);
        }
        let width = self.width as i64;
        match (given.trim().parse::<i64>(), &self.names) {
            (Ok(position), _) => {
                let within = (-width..width).contains(&position);
                ensure!(within, Data, "there is no column {position}: there are {width} columns, counted from 0");
                Ok(position.rem_euclid(width) as usize)
            }
            (_, Some(names)) => {
                Err(Error::Data(format!("there is no column {given:?}; the columns are {}", cell::list(names))))
            }
            (_, None) => Err(Error::Data(format!(
                "there is no column {given:?}: the file has no header, so give a position from 0"
            ))),
        }
    }

    /// The columns that the user means by names and positions, which may be joined by commas.
    pub fn find_all(&self, given: &[String]) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for text in given {
            match self.find(text) {
                Ok(column) => columns.push(column),
                Err(_) => text.split(',').try_for_each(|part| self.find(part).map(|column| columns.push(column)))?,
            }
        }
        Ok(columns)
    }
}

fn name_of(names: &[String], column: usize) -> String {
    if names[column].is_empty() { format!("Unnamed: {column}") } else { names[column].clone() }
}

/// Column names, to be found exactly or else in any case.
pub struct NameIndex([HashMap<String, Vec<usize>>; 2]);

impl NameIndex {
    pub fn new(names: &[String]) -> Self {
        let mut index = Self(Default::default());
        for column in 0..names.len() {
            let name = name_of(names, column);
            index.0[1].entry(name.to_lowercase()).or_default().push(column);
            index.0[0].entry(name).or_default().push(column);
        }
        index
    }

    pub fn matches(&self, name: &str) -> &[usize] {
        let name = cell::clean(name);
        self.0[0].get(&name).or_else(|| self.0[1].get(&name.to_lowercase())).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        only(name, self.matches(name))
    }
}

pub fn only(name: &str, columns: &[usize]) -> Result<Option<usize>> {
    ensure!(columns.len() < 2, Data, "columns {} and {} are both called {}", columns[0], columns[1], cell::quote(name));
    Ok(columns.first().copied())
}

//! The flags that say how to read a table.

use crate::table::{DateOrder, Decimal, Dialect, Roles};

#[derive(clap::Args)]
#[command(next_help_heading = "Columns, by name or by position from 0 (-1 is the last)", about = None, long_about = None)]
pub struct RoleFlags {
    /// The column to predict [default: the last]
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true)]
    label: Option<String>,
    /// The label of the positive class, or a bound such as '>0.5'; may be repeated [default: 1 or true, else the rarer]
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    positive: Vec<String>,
    /// The column of row weights
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true)]
    weight: Option<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMN,...", allow_hyphen_values = true)]
    drop: Vec<String>,
    /// Columns to read as categories, whatever they hold
    #[arg(long, alias = "categorical-features", value_name = "COLUMN,...", allow_hyphen_values = true)]
    categorical: Vec<String>,
    /// Columns to read as numbers, even if they look like codes, row numbers or dates
    #[arg(long, alias = "numeric-features", value_name = "COLUMN,...", allow_hyphen_values = true)]
    numeric: Vec<String>,
    /// Keep rows with the same value of this column in one fold. It is not a feature
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true, conflicts_with = "time")]
    group: Option<String>,
    /// Order the folds by this column of numbers or dates, and train only on the past. It is not a feature
    #[arg(long, value_name = "COLUMN", allow_negative_numbers = true)]
    time: Option<String>,
}

impl RoleFlags {
    pub fn roles(&self) -> Roles {
        Roles {
            label: self.label.clone(),
            positive: self.positive.clone(),
            weight: self.weight.clone(),
            drop: self.drop.clone(),
            categorical: self.categorical.clone(),
            numeric: self.numeric.clone(),
            group: self.group.clone(),
            time: self.time.clone(),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "How the file is written", about = None, long_about = None)]
pub struct DialectFlags {
    /// The character between fields, or `tab` or `space`
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// The decimal mark: point for 1,234.5, or comma for 1.234,5
    #[arg(long, value_name = "point|comma", value_parser = decimal)]
    decimal: Option<Decimal>,
    /// Whether the table starts with the columns' names
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// The number of lines above the table
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,
    /// The encoding of a file that has no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// Whether the day or the month comes first in dates such as 01/02/2024
    #[arg(long, value_name = "dmy|mdy", value_parser = date_order)]
    date_order: Option<DateOrder>,
    /// The index that a LIBSVM file counts from
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    first_index: Option<u8>,
}

impl DialectFlags {
    pub fn dialect(&self) -> Dialect {
        let Self { separator, decimal, header, skip_lines, encoding, date_order, first_index } = *self;
        Dialect { separator, decimal, header, skip_lines, encoding, date_order, first_index }
    }
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("it must be point or comma"),
    }
}

fn date_order(text: &str) -> Result<DateOrder, &'static str> {
    match text {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("it must be dmy or mdy"),
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" | b"\t" => Ok(b'\t'),
        b"space" | b" " => Ok(b' '),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n.+-".contains(&byte) => Ok(byte),
        _ => Err("it must be tab, space, or one ASCII character that is no quote and no part of a number"),
    }
}

fn encoding(name: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label(name.as_bytes()).ok_or("there is no such encoding")
}

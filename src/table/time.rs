//! Putting a column of times in order.

use super::cell;
use super::column::Words;
use crate::error::ensure;
use crate::{Error, Result};

/// A date's three numbers as they are written, the seconds into the day, and the time zone.
struct Moment<'a> {
    date: [u32; 3],
    seconds: f64,
    zone: &'a str,
}

impl<'a> Moment<'a> {
    fn parse(word: &'a str) -> Option<Self> {
        let (date, time) = word.split_once(['T', ' ']).unwrap_or((word, ""));
        let mut numbers: Vec<u32> = date.split(['-', '/', '.']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
        if let [1000..=9999, _] = numbers[..] {
            numbers.push(1);
        }
        let (clock, zone) =
            time.split_at(time.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(time.len()));
        let parts = clock.split(':').filter(|part| !part.is_empty()).zip([3600.0, 60.0, 1.0]);
        let seconds: f64 =
            parts.map(|(part, unit)| part.parse::<f64>().ok().map(|count| count * unit)).sum::<Option<_>>()?;
        let (seconds, zone) = match zone.trim() {
            "AM" | "am" => (seconds % 43_200.0, ""),
            "PM" | "pm" => (seconds % 43_200.0 + 43_200.0, ""),
            zone => (seconds, zone),
        };
        Some(Self { date: numbers.try_into().ok()?, seconds, zone })
    }

    /// A number that rises with time, given where the year, the month and the day stand.
    fn order(&self, places: [usize; 3]) -> Option<f64> {
        let [year, month, day] = places.map(|place| self.date[place]);
        let valid = (1000..=9999).contains(&year) && (1..=12).contains(&month) && (1..=31).contains(&day);
        valid.then(|| f64::from((year * 12 + month) * 31 + day) * 86_400.0 + self.seconds)
    }
}

/// For each row, a number that rises with its time. The words are numbers, or dates with or without a time of day.
pub fn order(times: &Words, place: &dyn Fn(usize) -> String) -> Result<Vec<f64>> {
    let by_row = |values: Vec<f64>| times.codes.iter().map(|&code| values[code as usize]).collect();
    let number = |word: &str| cell::any_number(word).filter(|number| !number.is_nan());
    if let Some(numbers) = times.words.iter().map(|word| number(word)).collect() {
        return Ok(by_row(numbers));
    }
    let dated = times.words.iter().any(|word| number(word).is_none() && Moment::parse(word).is_some());
    let is_readable = |word: &str| if dated { Moment::parse(word).is_some() } else { number(word).is_some() };
    if let Some((row, word)) = times.first(|word| !is_readable(word)) {
        let (place, word) = (place(row), cell::quote(word));
        return Err(Error::Data(format!(
            "{place}: the time {word} is neither a number nor a date like 2024-01-31 12:00"
        )));
    }
    let moments: Vec<Moment> = times.words.iter().filter_map(|word| Moment::parse(word)).collect();
    let one_zone = moments.iter().all(|moment| moment.zone == moments[0].zone);
    ensure!(one_zone, Data, "the times are in several time zones; write them all in one");
    let read = |places| moments.iter().map(|moment| moment.order(places)).collect::<Option<Vec<f64>>>();
    let mut readings: Vec<Vec<f64>> = [[0, 1, 2], [2, 1, 0], [2, 0, 1]].into_iter().filter_map(read).collect();
    readings.dedup();
    ensure!(
        readings.len() == 1,
        Data,
        "it is not clear which are the year, the month and the day in dates like {}; write them like 2024-01-31",
        cell::quote(&times.words[0])
    );
    Ok(by_row(readings.remove(0)))
}

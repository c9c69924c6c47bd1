//! A file's bytes, and what kind of file they are.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use encoding_rs::Encoding;

use super::{MAX_LINE_BYTES, MAX_STREAM_BYTES};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Result};

pub enum Kind {
    Text,
    Parquet,
    Zip,
}

/// The contents of a file, or of standard input for `-`, with gzip undone.
pub fn load(path: &Path) -> Result<Bytes> {
    let stored = if path == Path::new("-") {
        drain(std::io::stdin().lock(), path)?
    } else {
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: the map is only read, and only while the table is parsed. Like any reader of a mapped file, this
        // relies on no other process cutting the file short meanwhile.
        match unsafe { memmap2::Mmap::map(&file) } {
            Ok(map) if !map.is_empty() => Bytes::from_owner(map),
            _ => drain(file, path)?,
        }
    };
    if stored.starts_with(&[0x1f, 0x8b]) {
        drain(flate2::bufread::MultiGzDecoder::new(&*stored), path)
    } else {
        Ok(stored)
    }
}

/// Reads a stream to its end, but gives up on an endless line long before memory runs out.
fn drain(mut stream: impl Read, path: &Path) -> Result<Bytes> {
    const BLOCK: usize = 1 << 20;
    let (mut bytes, mut line_start) = (Vec::new(), 0);
    loop {
        let start = bytes.len();
        try_reserve(&mut bytes, BLOCK + 1)?;
        if stream.by_ref().take(BLOCK as u64).read_to_end(&mut bytes).map_err(Error::io(path))? == 0 {
            return Ok(bytes.into());
        }
        line_start = memchr::memrchr2(b'\n', b'\r', &bytes[start..]).map_or(line_start, |at| start + at);
        if matches!(kind(&bytes)?, Kind::Text) {
            check_line(bytes.len() - line_start)?;
        }
        ensure!(
            bytes.len() as u64 <= MAX_STREAM_BYTES,
            Data,
            "it is over {} GiB, the limit for gzip and pipes; give it as a plain file",
            MAX_STREAM_BYTES >> 30
        );
    }
}

pub fn check_line(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_LINE_BYTES, Data, "a line is longer than the limit, {} MiB", MAX_LINE_BYTES >> 20);
    Ok(())
}

pub fn kind(bytes: &[u8]) -> Result<Kind> {
    let foreign = match bytes {
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] => return Ok(Kind::Parquet),
        [b'P', b'K', 3, 4, ..] => return Ok(Kind::Zip),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "an Excel workbook; save it as CSV",
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "compressed with something other than gzip; unpack it first"
        }
        [b'{', b'"', ..] => "JSON, not a table",
        _ => return Ok(Kind::Text),
    };
    Err(Error::Data(format!("it is {foreign}")))
}

pub fn decode<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Result<Cow<'a, str>> {
    let (text, used, malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    ensure!(
        !malformed,
        Data,
        "line {} is not {} text. If this is a text file, name its encoding, such as --encoding windows-1252",
        line_of(text.as_bytes(), text.find('\u{fffd}').unwrap_or(0)),
        used.name()
    );
    Ok(text)
}

#[inline(always)]
pub fn is_line_end(byte: u8) -> bool {
    (byte == b'\n') | (byte == b'\r')
}

/// Where each line after the first starts.
pub fn line_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).map(|at| at + 1)
}

/// The line of a byte, from 1.
pub fn line_of(text: &[u8], at: usize) -> usize {
    1 + line_starts(text).take_while(|&start| start <= at).count()
}

/// Cuts `text[start..]` into chunks of whole lines and about `size` bytes. No later one starts on an empty line.
pub fn chunks(text: &[u8], mut start: usize, size: usize) -> Result<Vec<std::ops::Range<usize>>> {
    let mut all = Vec::new();
    while start < text.len() {
        let rest = &text[text.len().min(start + size)..];
        let ahead = &rest[..rest.len().min(MAX_LINE_BYTES + 1)];
        let line = memchr::memchr2(b'\n', b'\r', ahead).unwrap_or(ahead.len());
        check_line(line)?;
        let end = text.len() - rest.len() + line + rest[line..].iter().take_while(|&&byte| is_line_end(byte)).count();
        all.push(start..end);
        start = end;
    }
    Ok(all)
}

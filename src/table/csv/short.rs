//! Fields of up to 15 bytes, as most are, read with no branch that depends on their length or their digits.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

/// A field, and whatever follows it up to 16 bytes.
#[derive(Clone, Copy)]
pub struct Short<S: Simd> {
    simd: S,
    bytes: u8x16<S>,
    pub len: usize,
}

impl<S: Simd> Short<S> {
    /// What `text` holds before its first separator or line end, if that comes soon enough.
    #[inline(always)]
    pub fn at_start(simd: S, text: &[u8], separator: u8) -> Option<Self> {
        let bytes = u8x16::load_array_ref(simd, text.first_chunk()?);
        let ends = (bytes.simd_eq(separator) | bytes.simd_eq(b'\n') | bytes.simd_eq(b'\r')).to_bitmask();
        (ends != 0).then_some(Self { simd, bytes, len: ends.trailing_zeros() as usize })
    }

    #[inline(always)]
    fn lanes(self) -> u8x16<S> {
        u8x16::load_array(self.simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
    }

    /// The same for equal fields only, since none holds a line end.
    #[inline(always)]
    pub fn key(self) -> u128 {
        let padding = u8x16::splat(self.simd, b'\n');
        u128::from_le_bytes(self.lanes().simd_lt(self.len as u8).select(self.bytes, padding).to_array())
    }

    /// Its value if it is digits with at most a minus and a point, and NaN if it is empty. So few digits and their
    /// power of ten are exact in f64, so their quotient is rounded as any parser would round it.
    #[inline(always)]
    pub fn number(self) -> Option<f64> {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let Self { simd, bytes, len } = self;
        let minus = bytes.simd_eq(b'-').to_bitmask() & 1;
        let point = (bytes.simd_eq(b'.').to_bitmask() | 1 << len).trailing_zeros() as usize;
        let has_point = usize::from(point < len);
        let (count, places) = (len - minus as usize - has_point, len - point - has_point);
        // The digits move to the last lanes, over the point, and zeros lead.
        let (lanes, zero) = (self.lanes(), u8x16::splat(simd, 0));
        let from = lanes + (len as u8).wrapping_sub(16);
        let from = lanes.simd_lt(16 - places as u8).select(from - has_point as u8, from);
        let digits = lanes.simd_lt(16 - count as u8).select(zero, bytes.swizzle_dyn(from & 15) - b'0');
        let is_number = digits.simd_le(9).all_true() & ((count > 0) | (len == 0));
        let [high, low] = bytemuck::cast::<_, [u64; 2]>(digits.to_array());
        let size = (eight_digits(u64::from_le(high)) * 100_000_000 + eight_digits(u64::from_le(low))) as i64 as f64;
        let sign = std::hint::select_unpredictable(len == 0, f64::NAN.to_bits(), minus << 63);
        is_number.then_some(f64::from_bits((size / POWERS[places % 16]).to_bits() | sign))
    }
}

/// Joins neighbouring digits, then pairs, then fours.
#[inline(always)]
fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::hash;

    #[test]
    fn numbers_are_those_of_the_standard_parser() {
        let (levels, mut numbers) = (crate::simd::levels(), 0);
        for case in 0..200_000 {
            let letters: &[u8] = if case % 3 == 0 { b"0123456789.-/:e \0\xff" } else { b"000112233445566778899." };
            let mut field: Vec<u8> =
                (0..case % 17).map(|at| letters[hash(case, at) as usize % letters.len()]).collect();
            field.splice(..0, (case % 5 == 0).then_some(b'-'));
            let text = [&field, &[b";\n\r"[case as usize / 7 % 3]][..], b"1.5;-2.5;3.5;4.5"].concat();
            let found = fearless_simd::dispatch!(levels[case as usize / 100 % levels.len()].1, simd => {
                Short::at_start(simd, &text, b';').map(|short| (short.len, short.number().map(f64::to_bits)))
            });
            let plain = str::from_utf8(&field).ok().filter(|field| !field.contains('e'));
            let expected = if field.is_empty() { Some(f64::NAN) } else { plain.and_then(|field| field.parse().ok()) };
            let short = (field.len() < 16).then_some((field.len(), expected.map(f64::to_bits)));
            assert_eq!(found, short, "{}", field.escape_ascii());
            numbers += usize::from(expected.is_some());
        }
        assert!(numbers > 100_000);
    }
}

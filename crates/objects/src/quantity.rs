//! Resource quantities such as `500m` and `1Gi`, held exactly.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde_json::Value;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
/// By powers of 1000, starting at 10^-9.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// By powers of 1024.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const MAX_LENGTH: usize = 128;

/// Why a text is no quantity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It is not a number followed by a known suffix.
    #[error("a quantity is a number with an optional suffix, such as 500m, 1.5, 64Mi or 2e3")]
    Malformed,
    /// It is too large or too long to hold.
    #[error("a quantity must be below 1e29 and at most {MAX_LENGTH} characters long")]
    OutOfRange,
}

/// An amount, exact to 10^-9, that remembers its family of suffixes.
///
/// Comparison looks at the amount alone, and arithmetic saturates.
#[derive(Debug, Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    /// Nothing of a resource.
    pub const ZERO: Self = Self { nanos: 0, notation: Notation::Decimal };

    /// Reads a JSON string or number.
    pub fn from_value(value: &Value) -> Result<Self, Error> {
        match value {
            Value::String(text) => text.trim().parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(Error::Malformed),
        }
    }

    /// So many thousandths.
    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * NANOS_PER_MILLI, notation: Notation::Decimal }
    }

    /// So many bytes, written with binary suffixes.
    pub fn from_bytes(bytes: i64) -> Self {
        Self { notation: Notation::Binary, ..Self::from(bytes) }
    }

    /// The amount in thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, NANOS_PER_MILLI))
    }

    /// The amount in whole units, rounded away from zero.
    pub fn ceil(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, NANOS_PER_UNIT))
    }

    /// The amount rounded away from zero to thousandths, as in a resource list.
    pub fn round_to_millis(self) -> Self {
        let millis = divide_away_from_zero(self.nanos, NANOS_PER_MILLI);
        Self { nanos: millis.saturating_mul(NANOS_PER_MILLI), ..self }
    }

    /// Whether the amount is zero.
    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether the amount has no fraction.
    pub fn is_whole(self) -> bool {
        self.nanos % NANOS_PER_UNIT == 0
    }

    fn combine(self, other: Self, nanos: i128) -> Self {
        Self { nanos, notation: if self.is_zero() { other.notation } else { self.notation } }
    }
}

/// The spelling in which Kubernetes stores `text`.
pub(crate) fn stored_form(text: &str) -> Result<Cow<'_, str>, Error> {
    let spelling = Spelling::split(text)?;
    let quantity = spelling.quantity()?;
    Ok(if spelling.is_kept() { Cow::Borrowed(text) } else { Cow::Owned(quantity.to_string()) })
}

fn divide_away_from_zero(amount: i128, divisor: i128) -> i128 {
    amount / divisor + (amount % divisor).signum()
}

fn saturate(amount: i128) -> i64 {
    i64::try_from(amount).unwrap_or(if amount < 0 { i64::MIN } else { i64::MAX })
}

/// The parts of a quantity as it was written.
struct Spelling<'a> {
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    notation: Notation,
    /// Of two in binary notation, otherwise of ten.
    power: i64,
}

impl<'a> Spelling<'a> {
    fn split(text: &'a str) -> Result<Self, Error> {
        fn digits(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        if text.is_empty() {
            return Err(Error::Malformed);
        }
        if text.len() > MAX_LENGTH {
            return Err(Error::OutOfRange);
        }
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let place = |suffixes: &[&str]| (0..).zip(suffixes).find(|s| *s.1 == suffix).map(|s| s.0);
        let exponent = || suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok();
        let (notation, power) = place(&DECIMAL_SUFFIXES)
            .map(|place: i64| (Notation::Decimal, place * 3 - 9))
            .or_else(|| place(&BINARY_SUFFIXES).map(|place| (Notation::Binary, place * 10)))
            .or_else(|| exponent().map(|power| (Notation::Exponent, power.into())))
            .ok_or(Error::Malformed)?;
        let whole = whole.trim_start_matches('0');
        Ok(Self { negative: text.starts_with('-'), whole, fraction, notation, power })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    fn quantity(&self) -> Result<Quantity, Error> {
        let (nanos, notation) = match self.notation {
            Notation::Binary => {
                let most = i128::from(i64::MAX) * NANOS_PER_UNIT;
                let nanos = self.nanos(0, 1 << self.power).map_or(most, |nanos| nanos.min(most));
                let is_fraction = (1..NANOS_PER_UNIT).contains(&nanos);
                (nanos, if is_fraction { Notation::Decimal } else { Notation::Binary })
            }
            notation => {
                let nanos = self.nanos(self.power, 1).filter(|nanos| *nanos < 10_i128.pow(38));
                (nanos.ok_or(Error::OutOfRange)?, notation)
            }
        };
        Ok(Quantity { nanos: if self.negative { -nanos } else { nanos }, notation })
    }

    /// The digits times 10^`power` times `factor`, in nanos, rounded up.
    fn nanos(&self, power: i64, factor: i128) -> Option<i128> {
        let count = self.whole.len() + self.fraction.len();
        let shift = power + 9 - self.fraction.len() as i64;
        let below = usize::try_from(-shift).unwrap_or(0);
        // Long multiplication of the digits below one nano, of which only the carry is kept.
        let (mut carry, mut inexact) = (0, false);
        for digit in self.digits().rev().take(below) {
            let product = i128::from(digit) * factor + carry;
            inexact |= product % 10 != 0;
            carry = product / 10;
        }
        let mut above = self.digits().take(count.saturating_sub(below));
        let mut nanos =
            above.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        if nanos != 0 && shift > 0 {
            nanos = nanos.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
        }
        nanos.checked_mul(factor)?.checked_add(carry + i128::from(inexact))
    }

    /// Kubernetes keeps a text that passes its quick test for being canonical, even where that
    /// test is wrong, as for `+1` and `1.500`.
    fn is_kept(&self) -> bool {
        let count = (self.whole.len() + self.fraction.len()) as i64;
        if self.whole.is_empty() {
            false
        } else if self.notation == Notation::Binary {
            self.fraction.is_empty()
                && count + self.power * 3 / 10 <= 14
                && self.whole.parse::<u64>().is_ok_and(|whole| whole % 8 != 0)
        } else {
            let scale = self.power - self.fraction.len() as i64;
            let zeros = self.digits().rev().take_while(|digit| *digit == 0).count();
            count <= 18 && scale >= -9 && scale % 3 == 0 && zeros < 3
        }
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Spelling::split(text)?.quantity()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn reduce(mut amount: i128, base: i128, most: usize) -> (i128, usize) {
            let mut steps = 0;
            while steps < most && amount % base == 0 {
                amount /= base;
                steps += 1;
            }
            (amount, steps)
        }
        let units = self.nanos / NANOS_PER_UNIT;
        match self.notation {
            _ if self.is_zero() => out.write_str("0"),
            Notation::Binary if self.is_whole() && units.abs() >= 1024 => {
                let (amount, steps) = reduce(units, 1024, BINARY_SUFFIXES.len() - 1);
                write!(out, "{amount}{}", BINARY_SUFFIXES[steps])
            }
            Notation::Binary | Notation::Decimal => {
                let (amount, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(out, "{amount}{}", DECIMAL_SUFFIXES[steps])
            }
            Notation::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (amount, 3) => write!(out, "{amount}"),
                (amount, steps) => write!(out, "{amount}e{}", steps as i64 * 3 - 9),
            },
        }
    }
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANOS_PER_UNIT, notation: Notation::Decimal }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, self.nanos.saturating_add(other.nanos))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

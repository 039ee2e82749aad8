//! Protobuf's wire format: numbered fields, with no knowledge of what they mean.

use super::Error;

/// The value of one field.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

/// The fields of a message with their numbers, in the order sent.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    /// The value that counts for a field that is not repeated.
    pub(super) fn last(self, wanted: u64) -> Result<Option<Payload<'a>>, Error> {
        let mut found = None;
        for field in self {
            let (number, payload) = field?;
            found = if number == wanted { Some(payload) } else { found };
        }
        Ok(found)
    }

    pub(super) fn varint(&mut self) -> Option<u64> {
        let length = 1 + self.0.iter().take(10).position(|byte| byte & 0x80 == 0)?;
        let groups = self.0.split_off(..length)?.iter().rev();
        Some(groups.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    fn field(&mut self) -> Option<(u64, Payload<'a>)> {
        let tag = self.varint().filter(|tag| tag >> 3 != 0)?;
        let payload = match tag & 7 {
            0 => Payload::Varint(self.varint()?),
            1 => Payload::Fixed64(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?)),
            2 => {
                let length = self.varint()?.try_into().ok()?;
                Payload::Bytes(self.0.split_off(..length)?)
            }
            5 => self.0.split_off(..4).map(|_| Payload::Fixed32)?,
            _ => return None,
        };
        Some((tag >> 3, payload))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u64, Payload<'a>), Error>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| {
            self.field().ok_or_else(|| {
                self.0 = &[];
                Error::new("the protobuf message is cut short or malformed")
            })
        })
    }
}

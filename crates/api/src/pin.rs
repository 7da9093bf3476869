//! The part of a token that says which server may be shown it.

use std::fmt;
use std::str::FromStr;

use crate::Token;

const SEPARATOR: &str = ".ca-";

/// The SHA-256 hash of a certificate authority's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin(pub [u8; 32]);

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Pin {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl Token {
    /// The token without its pin, which is public.
    pub fn secret(&self) -> &str {
        self.split().map_or(self.expose(), |(secret, _)| secret)
    }

    pub fn pin(&self) -> Option<Pin> {
        self.split().map(|(_, pin)| pin)
    }

    pub fn pinned(&self, pin: Pin) -> Self {
        Self::new(&format!("{}{SEPARATOR}{pin}", self.secret()))
    }

    fn split(&self) -> Option<(&str, Pin)> {
        let (secret, pin) = self.expose().rsplit_once(SEPARATOR)?;
        Some((secret, pin.parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_is_no_part_of_the_secret() {
        let (bare, pin) = (Token::new("my.ca-token"), Pin([7; 32]));
        let pinned = bare.pinned(Pin([1; 32])).pinned(pin);
        assert_eq!((bare.pin(), pinned.pin(), pinned.secret()), (None, Some(pin), "my.ca-token"));
        assert_eq!(pinned, bare);
        assert_ne!(pinned, Token::new("other").pinned(pin));
    }
}

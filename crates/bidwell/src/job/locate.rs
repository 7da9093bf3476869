//! Finds a field in a document of any format, by failing there: each parser says where it failed.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Fails at a path such as `resources.memory` or `constraints[2]`, and succeeds if there is none.
#[derive(Clone, Copy)]
pub struct FailAt<'a>(pub &'a str);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

/// Serde's defaults fail on every scalar, which is where a path into a list ends.
impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(rest) = map.next_key_seed(FailAtKey(self.0))? {
            match rest {
                Some(rest) => map.next_value_seed(FailAt(rest))?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (index, rest) = self.0.trim_start_matches('[').split_once(']').unwrap_or_default();
        for _ in 0..index.parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(FailAt(rest.trim_start_matches('.')))?;
        Err(Error::custom("found"))
    }
}

/// Fails if the key is the whole path, and gives the rest of the path if the key begins it.
struct FailAtKey<'a>(&'a str);

impl<'de, 'a> DeserializeSeed<'de> for FailAtKey<'a> {
    type Value = Option<&'a str>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for FailAtKey<'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        match self.0.strip_prefix(key) {
            Some("") => Err(E::custom("found")),
            Some(rest) if rest.starts_with('[') => Ok(Some(rest)),
            rest => Ok(rest.and_then(|rest| rest.strip_prefix('.'))),
        }
    }
}

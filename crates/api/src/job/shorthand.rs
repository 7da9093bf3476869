//! Values that are written as one string, or as a table when there is more to say.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub enum Form<T> {
    Short(String),
    Table(T),
}

/// Unlike an untagged enum, this keeps the table's own errors.
pub fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
    expecting: &'static str,
) -> Result<Form<T>, D::Error> {
    struct Either<T>(&'static str, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
        type Value = Form<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(self.0)
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<Form<T>, E> {
            Ok(Form::Short(text.into()))
        }
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Form<T>, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map)).map(Form::Table)
        }
    }

    deserializer.deserialize_any(Either(expecting, PhantomData))
}

//! What a tool declares about its result.

use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Layout, schema};

/// The form of a tool's result, and how it is sized and shown for a model.
#[derive(Clone, Copy, Debug)]
pub struct Returns {
    /// Nothing unless every success is a record.
    schema: Option<fn() -> Value>,
    /// Set if a model reads the record as text.
    pub layout: Option<Layout>,
    pub size: Size,
}

/// How a result is brought within its room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// It loses its middle.
    Cut,
    /// The tool fills the room and says how to read on. It changes nothing, so it can be asked again with less room.
    Paged,
    /// A program's output, of which a model gets only the head and the tail.
    Brief,
    /// The same, unless the call asks for more with [`OUTPUT_ARGUMENT`](super::OUTPUT_ARGUMENT).
    BriefByDefault,
}

impl Returns {
    /// Text or an image.
    pub const TEXT: Self = Self { schema: None, layout: None, size: Size::Cut };
    /// A page of text.
    pub const PAGE: Self = Self::TEXT.sized(Size::Paged);
    /// A record that has no type of its own.
    pub const RECORD: Self = Self { schema: Some(|| json!({"type": "object"})), ..Self::TEXT };
    /// A record of status and handles, which a model reads as text.
    pub const STATUS: Self = Self::RECORD.shown_as(Layout::FIELDS);

    /// A record with at least the fields of `T`.
    pub const fn record<T: JsonSchema>() -> Self {
        Self { schema: Some(schema::of_record::<T>), ..Self::TEXT }
    }

    pub const fn shown_as(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    pub const fn sized(self, size: Size) -> Self {
        Self { size, ..self }
    }

    /// Whether even a model gets a record.
    pub fn stays_a_record(&self) -> bool {
        self.schema.is_some() && self.layout.is_none()
    }

    /// What every record of the tool conforms to, cut or not. Nothing if it can return anything else.
    pub fn schema(&self) -> Option<Value> {
        self.schema.map(|derive| derive())
    }
}

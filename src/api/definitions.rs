//! The `tools` of a request. They are the same in every turn, so they are shared and encoded once.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Cheap to clone.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Vec<Value>")]
pub struct Definitions {
    tools: Arc<[Value]>,
    json: Arc<RawValue>,
}

impl Definitions {
    /// The size of their JSON.
    pub fn bytes(&self) -> usize {
        self.json.get().len()
    }
}

impl From<Vec<Value>> for Definitions {
    fn from(tools: Vec<Value>) -> Self {
        Self { json: to_raw_value(&tools).expect("JSON encodes as JSON").into(), tools: tools.into() }
    }
}

impl Default for Definitions {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Definitions {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.tools
    }
}

impl PartialEq for Definitions {
    fn eq(&self, other: &Self) -> bool {
        self.tools == other.tools
    }
}

impl Serialize for Definitions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

//! The tools a model may call, and the one gate that every call passes.

//! The model's API: Messages wire types, the streaming client with a back end for each provider, the retry rule,
//! and models with their prices.

mod backend;
mod batches;
mod client;
mod credential;
mod definitions;
mod error;
mod files;
mod model_ids;
mod models;
mod money;
mod payload;
mod provider;
mod reply;
mod request;
mod retry;
mod sse;
mod stream;
mod transport;
mod usage;

pub use backend::Backend;
pub use batches::{Batch, BatchBody, BatchLimits, BatchOutcome};
pub use client::{Client, Endpoint};
pub use credential::{Credential, SentAs, aws_region};
pub use definitions::Definitions;
pub use error::ApiError;
pub use model_ids::ModelIds;
pub use models::{Effort, Model, ModelSpec, Models, Price};
pub use money::Money;
pub use provider::{Feature, Provider};
pub use reply::{Call, INVALID_INPUT, Reply, StopReason};
pub use request::{Block, CacheTtl, Message, PICTURE_TOKENS, Request, Role, text_block, with_page_count};
pub use retry::Backoff;
pub use stream::Assembler;
pub use transport::http_client;
pub use usage::{Charge, Usage, WEB_SEARCH};

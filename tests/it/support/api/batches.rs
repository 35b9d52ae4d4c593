//! Message Batches: creation, listing, cancelling, and results in shuffled order.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::prompt::{Checked, is_identifier, list, only_fields, require, string};
use super::reply::{Body, fresh_id};
use super::{Reply, Request, Server};

const MAX_REQUESTS: usize = 100_000;
const OUTCOMES: [&str; 4] = ["succeeded", "errored", "canceled", "expired"];

struct Batch {
    id: String,
    created_at: jiff::Timestamp,
    size: usize,
    /// The call that created it, until it is run.
    waiting: Option<Request>,
    canceled: bool,
    results: Option<Arc<Vec<Value>>>,
}

impl Batch {
    fn describe(&self, host: &str) -> Value {
        let results = self.results.as_deref().map_or(&[][..], Vec::as_slice);
        let mut counts = json!({"processing": self.size - results.len()});
        for outcome in OUTCOMES {
            counts[outcome] = results.iter().filter(|line| line["result"]["type"] == outcome).count().into();
        }
        let status = match (&self.results, self.canceled) {
            (Some(_), _) => "ended",
            (None, true) => "canceling",
            (None, false) => "in_progress",
        };
        json!({
            "id": self.id, "type": "message_batch", "processing_status": status, "request_counts": counts,
            "created_at": self.created_at,
            "results_url": self.results.as_ref().map(|_| format!("http://{host}/v1/messages/batches/{}/results", self.id)),
        })
    }
}

#[derive(Default)]
pub struct Batches {
    all: Vec<Batch>,
    pub held: bool,
}

impl Batches {
    pub fn sizes(&self) -> Vec<usize> {
        self.all.iter().map(|batch| batch.size).collect()
    }

    /// Only the envelope is checked now. Each request's `params` are checked when it runs.
    pub fn create(&mut self, call: &Request) -> Checked<Reply> {
        only_fields(&call.body, "requests")?;
        let requests = list(&call.body["requests"]);
        require((1..=MAX_REQUESTS).contains(&requests.len()), "requests: must hold 1 to 100000 items")?;
        let mut ids = HashSet::new();
        for request in requests {
            only_fields(request, "custom_id params")?;
            let id = string(&request["custom_id"]);
            require(is_identifier(id), format_args!("custom_id: `{id}` must match ^[a-zA-Z0-9_-]{{1,64}}$"))?;
            require(ids.insert(id), format_args!("custom_id: `{id}` is not unique"))?;
            let params = &request["params"];
            let live_only = params["stream"] == true || params.get("speed").or(params.get("fallbacks")).is_some();
            require(!live_only && params["max_tokens"] != 0, "params: not supported in a batch")?;
        }
        let batch = Batch {
            id: fresh_id("msgbatch"),
            created_at: jiff::Timestamp::now(),
            size: requests.len(),
            waiting: Some(call.clone()),
            canceled: false,
            results: None,
        };
        let reply = Reply::json(batch.describe(&call.headers["host"]));
        self.all.push(batch);
        Ok(reply)
    }

    /// Newest first, a page at a time.
    pub fn list(&self, call: &Request) -> Checked<Reply> {
        let parameter = |name: &str| call.path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name));
        let limit = parameter("limit=").map_or(20, |limit| limit.parse().unwrap_or(0));
        require((1..=1000).contains(&limit), "limit: must be from 1 to 1000")?;
        let end = parameter("after_id=").map_or(Some(self.all.len()), |id| self.all.iter().position(|b| b.id == id));
        let older = &self.all[..end.ok_or("after_id: no such batch")?];
        let page: Vec<Value> =
            older.iter().rev().take(limit).map(|batch| batch.describe(&call.headers["host"])).collect();
        let [first, last] = [page.first(), page.last()].map(|batch| batch.map(|batch| &batch["id"]));
        Ok(Reply::json(json!({"data": page, "has_more": older.len() > limit, "first_id": first, "last_id": last})))
    }
}

impl Server {
    /// A call to `/v1/messages/batches/{id}`, followed by `action` if there is one.
    pub(super) fn batch(&self, call: &Request, id: &str, action: &str) -> Checked<Reply> {
        let Some(index) = self.state().batches.all.iter().position(|batch| batch.id == id) else {
            return Ok(Reply::not_found(id));
        };
        match (&call.method[..], action) {
            ("GET", "") => self.run_batch(index),
            ("POST", "cancel") => self.state().batches.all[index].canceled = true,
            ("GET", "results") => {
                let results = self.state().batches.all[index].results.clone().ok_or("the batch has not ended")?;
                let lines: String = results.iter().map(|line| format!("{line}\n")).collect();
                return Ok(Reply::raw(200, "application/binary", lines));
            }
            _ => return Err(format!("no such route: {} {}", call.method, call.path)),
        }
        Ok(Reply::json(self.state().batches.all[index].describe(&call.headers["host"])))
    }

    fn run_batch(&self, index: usize) {
        let mut state = self.state();
        let held = state.batches.held;
        let batch = &mut state.batches.all[index];
        let canceled = batch.canceled;
        let Some(mut call) = batch.waiting.take_if(|_| !held) else { return };
        drop(state);
        let result = |item: &Value, call: &Request| {
            let request = Request { body: item["params"].clone(), ..call.clone() };
            match if canceled { Body::Unrun("canceled") } else { self.message(request).body } {
                Body::Message(mut message) => {
                    message["usage"]["service_tier"] = "batch".into();
                    json!({"type": "succeeded", "message": message})
                }
                Body::Json(envelope) => json!({"type": "errored", "error": envelope}),
                Body::Unrun(why) => json!({"type": why}),
                Body::Bytes(_) => panic!("a batched request cannot be answered with raw bytes"),
            }
        };
        let body = call.body.take();
        let line = |item: &Value| json!({"custom_id": item["custom_id"], "result": result(item, &call)});
        let mut results: Vec<Value> = list(&body["requests"]).iter().map(line).collect();
        fastrand::Rng::with_seed(results.len() as u64).shuffle(&mut results);
        self.state().batches.all[index].results = Some(Arc::new(results));
    }
}

//! The lines of a log: the Agent SDK's stream records, and the few more that a resume needs.
//! This is a stored format (`docs/log-format.md`): add to it, but never change what is there.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Limit, Receipt, SessionId};
use crate::api::{Charge, Definitions, Message, Money, Reply, StopReason};
use crate::workspace::FileStamp;

pub const LOG_VERSION: u32 = 1;
/// The `job` of a session whose work the user's own agent does.
pub const TASK_JOB: &str = "task";
/// Starts the `parent_tool_use_id` of a conversation that a job, not an Agent call, began beside the main one.
pub const WORK_THREAD_PREFIX: &str = "work_";

/// Starts that of such a conversation which must leave the main one a part of the dollar cap.
pub const SIDE_THREAD_PREFIX: &str = "work_side_";

pub fn is_side_thread(parent: Option<&str>) -> bool {
    parent.is_some_and(|parent| parent.starts_with(SIDE_THREAD_PREFIX))
}

pub fn is_work_thread(parent: Option<&str>) -> bool {
    parent.is_some_and(|parent| parent.starts_with(WORK_THREAD_PREFIX))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    pub uuid: String,
    pub session_id: String,
    pub timestamp: Timestamp,
}

impl Record {
    pub fn new(event: Event, session: &SessionId) -> Self {
        let uuid = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        Self { event, uuid: uuid.to_string(), session_id: session.to_string(), timestamp: Timestamp::now() }
    }

    pub fn is_init(&self) -> bool {
        matches!(self.event, Event::System(System::Init(_)))
    }

    /// Whether `stream-json` prints it. The rest are for the log and the formatter.
    pub fn is_streamed(&self) -> bool {
        !matches!(
            self.event,
            Event::System(
                System::Setup(_)
                    | System::Prompt { .. }
                    | System::Reserve { .. }
                    | System::Release { .. }
                    | System::Bill(_)
                    | System::History { .. }
                    | System::Withdrawal
                    | System::File { .. }
                    | System::Note { .. }
                    | System::Data { .. }
                    | System::Progress { .. }
            )
        )
    }
}

/// `parent_tool_use_id` is the Agent call that a subagent answers, and null in the main loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    System(System),
    /// One block of a reply. The blocks join the history only with the [`Bill`] that follows them.
    Assistant {
        message: Box<Reply>,
        parent_tool_use_id: Option<String>,
    },
    /// One tool result.
    User {
        message: Value,
        parent_tool_use_id: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<FileStamp>,
    },
    #[serde(rename = "stream_event")]
    Partial {
        event: Value,
        parent_tool_use_id: Option<String>,
    },
    Result(Box<Receipt>),
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    Init(Box<Init>),
    Setup(Box<Setup>),
    /// Text for the model that is not a tool result.
    Prompt {
        origin: Origin,
        content: Vec<Value>,
        parent_tool_use_id: Option<String>,
        /// The subagent's name, with its task.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agent: Option<String>,
        /// A job's note on the task. It shares the task's line, so that no log has one without the other.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<Value>,
    },
    /// The most that a request about to be sent can cost. It counts against the cap until it is released.
    Reserve {
        usd: Money,
    },
    /// Ends the reservation of a request that cost nothing.
    Release {
        usd: Money,
    },
    Bill(Box<Bill>),
    /// The history starts afresh as `messages`.
    History {
        messages: Vec<Message>,
        parent_tool_use_id: Option<String>,
    },
    /// The main loop's history goes back to before the follow-ups that have had no reply.
    Withdrawal,
    CompactBoundary {
        compact_metadata: CompactMetadata,
        parent_tool_use_id: Option<String>,
    },
    ApiRetry {
        attempt: u32,
        max_retries: u32,
        retry_delay_ms: u64,
        error_status: Option<u16>,
        error: String,
        message: String,
    },
    PermissionDenied {
        tool_name: String,
        tool_use_id: String,
        tool_input: Value,
        message: String,
    },
    /// A line for the person watching.
    Notice {
        level: Level,
        message: String,
    },
    /// A file that the job itself showed to the main agent, or wrote.
    File {
        file: FileStamp,
    },
    /// What a job must know on resume, in the job's own shape.
    Note {
        data: Value,
    },
    /// A line of the data that a job writes on stdout. Shown, and never logged.
    Data {
        line: String,
    },
    /// How many of a job's inputs are done. Shown, and never logged.
    Progress {
        done: usize,
        total: usize,
    },
    #[serde(other)]
    Unknown,
}

/// Opens each invocation, a resumed one too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Init {
    pub log_version: u32,
    /// The command that began the session.
    pub job: String,
    /// What the main agent's progress lines start with.
    pub label: String,
    /// Whether the caps count from here, or go on from the invocation before.
    pub renews_caps: bool,
    /// The Agent SDK's fields, which nothing here reads back.
    #[serde(flatten)]
    pub environment: Map<String, Value>,
}

/// What the session was started with. A later one replaces an earlier.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Definitions,
    /// The flags that every job shares. A log may only narrow a run with them.
    pub options: Value,
    /// The job's own flags, without those that widen a run.
    pub arguments: Value,
    /// Names the file, in the user's own state folder, that holds the flags a log may not be trusted with.
    pub grant: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Begins a fresh conversation.
    Task,
    FollowUp,
    /// Problems that the closing check found.
    Check,
    /// A reviewer's findings.
    Review,
    /// A cap is near.
    WrapUp,
    /// There is room again after a wrap-up.
    GoOn,
    /// After a follow-up: finish the task.
    BackToTask,
    /// The last reply was cut off.
    Cut,
}

/// What one request cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bill {
    pub purpose: Purpose,
    pub charges: Vec<Charge>,
    /// An estimate of the output that arrived before a reply broke off, which its usage does not show.
    /// It counts against the cap, and not in the cost.
    #[serde(default, rename = "unreported_usd", skip_serializing_if = "Option::is_none")]
    pub unreported: Option<Money>,
    /// The reservation that this bill replaces.
    #[serde(default, rename = "releases_usd", skip_serializing_if = "Option::is_none")]
    pub releases: Option<Money>,
    pub stop_reason: Option<StopReason>,
    pub duration_ms: u64,
    pub request_id: Option<String>,
    pub parent_tool_use_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A reply in a conversation.
    Turn,
    /// A reply that a job asked for outside any conversation. It counts as a turn.
    Job,
    Compaction,
    /// A permission decision in `auto` mode.
    Judge,
    /// A reply that broke off or was interrupted.
    Lost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompactMetadata {
    pub trigger: String,
    pub pre_tokens: u64,
    pub post_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Progress, on stdout.
    Info,
    /// On stderr.
    Warning,
}

impl From<System> for Event {
    fn from(system: System) -> Self {
        Self::System(system)
    }
}

impl Event {
    pub fn prompt(origin: Origin, content: Vec<Value>, parent: Option<&str>) -> Self {
        let parent_tool_use_id = parent.map(str::to_owned);
        System::Prompt { origin, content, parent_tool_use_id, agent: None, note: None }.into()
    }

    pub fn notice(level: Level, message: impl Into<String>) -> Self {
        System::Notice { level, message: message.into() }.into()
    }

    /// For a job that succeeds although its agent was told to wrap up.
    pub fn wrap_up_warning(limit: Limit) -> Self {
        Self::notice(
            Level::Warning,
            format!("the agent was told to wrap up near {limit}, so it may have left work undone"),
        )
    }

    pub fn note(data: impl Serialize) -> Self {
        System::Note { data: json!(data) }.into()
    }

    pub fn tool_result(
        id: &str,
        content: Vec<Value>,
        is_error: bool,
        file: Option<FileStamp>,
        parent: Option<&str>,
    ) -> Self {
        let mut block = json!({"type": "tool_result", "tool_use_id": id});
        block["content"] = content.into();
        if is_error {
            block["is_error"] = true.into();
        }
        let mut message = json!({"role": "user"});
        message["content"] = Value::Array(vec![block]);
        Self::User { message, parent_tool_use_id: parent.map(str::to_owned), file }
    }

    /// A reply as the Agent SDK streams it: a record for each block, with the stop reason on the last.
    pub fn blocks_of(mut reply: Reply, parent: Option<&str>) -> Vec<Self> {
        let content = std::mem::take(&mut reply.content);
        let count = content.len();
        let each = content.into_iter().enumerate().map(|(index, block)| {
            let stop_reason = reply.stop_reason.clone().filter(|_| index + 1 == count);
            let message = Box::new(Reply { content: vec![block], stop_reason, ..reply.clone() });
            Self::Assistant { message, parent_tool_use_id: parent.map(str::to_owned) }
        });
        each.collect()
    }
}

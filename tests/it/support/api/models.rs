//! What each model accepts. Kept apart from the product's table, so that each checks the other.

pub struct Model {
    pub window: u64,
    pub max_output: u64,
    pub smallest_cached: u64,
    pub thinking: &'static [&'static str],
    pub efforts: &'static [&'static str],
    /// Thinking blocks hold only in the conversation that made them.
    pub binds_thinking: bool,
    pub takes_forced_tools: bool,
    pub takes_prefill: bool,
}

impl Model {
    /// A model with no row, such as one behind a gateway, is treated like the newest.
    pub fn named(id: &str) -> Self {
        let newest = Self {
            window: 1_000_000,
            max_output: 128_000,
            smallest_cached: 512,
            thinking: &["adaptive"],
            efforts: &["low", "medium", "high", "xhigh", "max"],
            binds_thinking: true,
            takes_forced_tools: false,
            takes_prefill: false,
        };
        let older =
            Self { thinking: &["adaptive", "disabled"], binds_thinking: false, takes_forced_tools: true, ..newest };
        let v4_6 = Self {
            smallest_cached: 4096,
            thinking: &["adaptive", "enabled", "disabled"],
            efforts: &["low", "medium", "high", "max"],
            ..older
        };
        let v4_5 = Self {
            window: 200_000,
            max_output: 64_000,
            thinking: &["enabled", "disabled"],
            takes_prefill: true,
            ..v4_6
        };
        match id.trim_start_matches("claude-") {
            "sonnet-5-5" => Self { thinking: &["adaptive", "between_tools"], ..newest },
            "haiku-5-5" => Self { binds_thinking: true, ..older },
            "fable-5" | "mythos-5" => Self { thinking: &["adaptive"], ..older },
            "opus-5" => older,
            "sonnet-5" | "opus-4-8" => Self { smallest_cached: 1024, ..older },
            "opus-4-7" => Self { smallest_cached: 2048, ..older },
            "opus-4-6" => v4_6,
            "sonnet-4-6" => Self { smallest_cached: 1024, ..v4_6 },
            "opus-4-5" | "opus-4-5-20251101" => Self { efforts: &["low", "medium", "high"], ..v4_5 },
            "haiku-4-5" | "haiku-4-5-20251001" => Self { efforts: &[], ..v4_5 },
            _ => newest,
        }
    }

    /// The most PDF pages in one request, and the most images.
    pub fn media_limit(&self) -> usize {
        if self.window < 1_000_000 { 100 } else { 600 }
    }
}

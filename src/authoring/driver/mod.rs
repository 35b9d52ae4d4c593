//! The one driver of the wiki jobs. It hands work out, checks what comes back, and only then records it as done.
//! All that it knows is in the session's log, so a resumed driver takes the same path as a fresh one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::context::{Context, Worker, open_wiki};
use super::history::{Edits, Header, History, Note, Outcome, Piece, Role, SetAside};
use super::job::{Draft, Room, WikiJob};
use super::journal::{Journal, digest_of};
use super::{check, review, verdicts};
use crate::api::text_block;
use crate::session::{Event, Level, Limit, Origin, Report, SIDE_THREAD_PREFIX, Stop, System, WORK_THREAD_PREFIX};
use crate::wiki::Move;
use crate::workspace::FileStamp;

/// A piece of work for whoever runs the driver. Its brief is the latest prompt of its conversation in the log.
#[derive(Clone, Debug)]
pub struct Work {
    pub id: usize,
    pub header: Header,
    /// Whether it was handed out for the first time.
    pub is_new: bool,
}

/// What a worker hands back.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// Its closing words.
    pub reply: String,
    /// All the text that it was shown, where that is known.
    pub seen: Option<String>,
    /// The limit that made it wrap up early.
    pub cut_short: Option<Limit>,
    /// How often problems were handed back to it before.
    pub repairs: u32,
    /// If not, problems that leave the pages usable are only reported.
    pub can_repair: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Checked {
    Accepted,
    /// The work stays open, for the worker to fix these.
    Problems(Vec<String>),
}

pub struct Driver {
    job: Box<dyn WikiJob>,
    cx: Context,
    journal: Journal,
    /// The open pieces that this invocation has handed out.
    handed_out: Vec<usize>,
    is_prepared: bool,
}

impl Driver {
    pub fn new(job: Box<dyn WikiJob>, cx: Context, journal: Journal) -> Self {
        Self { job, cx, journal, handed_out: Vec::new(), is_prepared: false }
    }

    /// Up to `at_most` pieces: first those that an earlier invocation left open, then reviews, then new work.
    pub fn next(&mut self, at_most: usize) -> Result<Vec<Work>, Stop> {
        let mut work = Vec::new();
        while work.len() < at_most {
            let history = self.journal.history();
            if let Some(piece) = history.open().find(|piece| !self.handed_out.contains(&piece.id)) {
                if self.job.is_done_elsewhere(&self.cx, piece)? {
                    self.journal.say(Level::Info, "the part in hand is already captured")?;
                    let changed = self.changes_of(piece, &history.edits(&piece.header.thread))?;
                    self.anchor(&changed, &BTreeMap::new())?;
                    self.journal.record(Note::Accepted {
                        piece: piece.id,
                        outcome: Outcome { changed, was_done_elsewhere: true, ..Outcome::default() },
                    })?;
                    continue;
                }
                work.push(Work { id: piece.id, header: piece.header.clone(), is_new: false });
            } else if history.open().any(|piece| piece.header.thread.is_none()) {
                // Work in the main conversation runs alone.
                break;
            } else if let Some((header, brief)) = review::next(&self.cx, &history)? {
                work.push(self.hand_out(&history, header, Draft::new(brief, json!({})))?);
            } else if let Some(mut draft) = self.next_draft(&history)? {
                let header = Header {
                    role: Role::Write,
                    thread: draft.side_label.as_ref().and(self.new_thread(&history, SIDE_THREAD_PREFIX)),
                    label: draft.side_label.take(),
                    budget: draft.budget,
                    is_reviewed: draft.is_reviewed,
                    doubts: std::mem::take(&mut draft.doubts),
                    objections: draft.objections.len(),
                    only_adds_questions: self.job.writer().only_adds_questions,
                };
                work.push(self.hand_out(&history, header, draft)?);
            } else {
                break;
            }
            self.handed_out.extend(work.last().map(|work| work.id));
        }
        if let Some((done, total)) = self.job.progress(&self.journal.history()) {
            self.journal.session.show(System::Progress { done, total }.into());
        }
        Ok(work)
    }

    /// Checks a piece, and records it as done if it passes. Work that was lost or left unfinished is a stop.
    pub fn submit(&mut self, id: usize, done: Submission) -> Result<Checked, Stop> {
        let history = self.journal.history();
        let piece = history.piece(id).filter(|piece| piece.outcome.is_none());
        let piece = piece.ok_or_else(|| Stop::failed("that work is not open"))?;
        let (edits, writer) = (history.edits(&piece.header.thread), self.job.writer());
        let changed = self.changes_of(piece, &edits)?;
        let wiki = open_wiki(&self.cx.workspace)?;
        let judged = verdicts::judge(&wiki, &piece.header.doubts, &edits.verdicts, &changed)?;
        // The pages whose claims may have changed. Another's older faults and moved citations are left as they are.
        let rewritten = if writer.only_adds_questions { &[][..] } else { &changed };
        let mut unfinished = match writer.only_adds_questions {
            true => self.job.problems(&wiki, piece),
            false => check::unseen_lines(&self.cx, &wiki, rewritten, done.seen.as_deref())?,
        };
        unfinished.extend(judged.outdated_summaries);
        let is_first_try = done.repairs == 0 && done.cut_short.is_none() && self.cx.worker == Worker::BuiltIn;
        let reminders = judged.unanswered.iter().filter(|_| writer.needs_verdicts && is_first_try);
        let mut problems = wiki.check(rewritten);
        problems.extend(check::files(&self.cx, &edits, &changed));
        problems.extend(unfinished.iter().chain(&judged.unfounded).chain(reminders).cloned());
        if self.cx.worker == Worker::Outside && !writer.only_adds_questions {
            problems.extend(self.job.problems(&wiki, piece));
        }
        if done.can_repair && !problems.is_empty() {
            return Ok(Checked::Problems(problems));
        }
        if let Some((path, cause)) = edits.failed.first_key_value() {
            return Err(Stop::failed(format!(
                "cannot write {path}: {cause}. The work is not recorded as done; once the wiki can be written, run \
                 `almanac --resume {}`",
                self.journal.session.id
            )));
        }
        match done.cut_short {
            Some(limit) if writer.must_finish => {
                self.anchor(&changed, &BTreeMap::new())?;
                return Err(Stop::WrappedUp(limit));
            }
            // A piece with a budget of its own is meant to use it up.
            Some(limit) if piece.header.budget.is_none() || !matches!(limit, Limit::Dollars(_)) => {
                self.journal.record(Event::wrap_up_warning(limit))?
            }
            _ => {}
        }

        self.anchor(rewritten, &judged.confirmed)?;
        self.job.record(&self.cx, piece)?;
        let still_drifted = judged.still_drifted.into_iter().filter(|_| writer.needs_verdicts);
        let outcome = Outcome {
            problems: unfinished.into_iter().chain(still_drifted).collect(),
            objections: edits
                .review
                .map(|(report, written)| review::objections(&wiki, &report, &written, &done.reply))
                .unwrap_or_default(),
            confirmed: judged.confirmed.into_keys().collect(),
            was_done_elsewhere: false,
            changed,
        };
        let mut events: Vec<Event> =
            outcome.confirmed.iter().map(|path| Event::notice(Level::Info, format!("checked {path}"))).collect();
        if let Role::Review(reviewed) = piece.header.role {
            let thread = history.piece(reviewed).and_then(|reviewed| reviewed.header.thread.clone());
            events.extend(
                review::has_findings(&done.reply).then(|| Note::Reviewed { thread, report: done.reply }.into()),
            );
        }
        events.push(Note::Accepted { piece: id, outcome }.into());
        self.journal.session.record(events)?;
        Ok(Checked::Accepted)
    }

    /// Checks the edits that answered a follow-up. An answer does not show that any open work was done.
    pub fn submit_answer(&mut self, done: Submission) -> Result<Checked, Stop> {
        let edits = self.journal.history().edits(&None);
        let changed = self.journal.find_changes(&edits)?;
        let changed = if self.job.writer().only_adds_questions { Vec::new() } else { changed };
        let problems = open_wiki(&self.cx.workspace)?.check(&changed);
        if done.can_repair && !problems.is_empty() {
            return Ok(Checked::Problems(problems));
        }
        self.anchor(&changed, &BTreeMap::new())?;
        self.journal.record(Note::Checked).map(|()| Checked::Accepted)
    }

    /// Whether any work is open or yet to be handed out.
    pub fn has_work_left(&self) -> bool {
        let history = self.journal.history();
        history.open().next().is_some() || self.job.idle_reason(&history).is_none()
    }

    /// The job's last step, when [`Self::next`] has nothing more to give or a follow-up has been answered.
    pub fn conclude(&self, mut report: Report) -> Result<Report, Stop> {
        self.job.conclude(&self.cx, &self.journal, &mut report)?;
        let was_set_aside = self.journal.session.state().notes::<SetAside>().last().is_some_and(|note| note.set_aside);
        let set_aside = self.has_work_left();
        if set_aside != was_set_aside {
            self.journal.record(Event::note(SetAside { set_aside }))?;
        }
        Ok(report)
    }

    fn next_draft(&mut self, history: &History) -> Result<Option<Draft>, Stop> {
        if !std::mem::replace(&mut self.is_prepared, true) {
            self.job.prepare(&self.cx, &self.journal)?;
        }
        self.job.next(&self.cx, history, self.room(history))
    }

    fn room(&self, history: &History) -> Room {
        let (limits, state) = (self.cx.limits, self.journal.session.state());
        let (spent, turns) = (state.capped_spending(), u64::from(state.capped_turns()));
        let low_money = limits.dollars.filter(|cap| spent.times(4) > cap.times(3)).map(Limit::Dollars);
        let low_turns = (turns * 4 > u64::from(limits.turns) * 3).then_some(Limit::Turns(limits.turns));
        let unspent = |piece: &Piece| {
            let budget =
                piece.header.budget.map(|own| if piece.header.is_reviewed { review::with_review(own) } else { own })?;
            Some(budget.less(state.conversation(piece.header.thread.as_deref())?.spent))
        };
        let promised = history.open().filter_map(unspent).sum();
        let room = Room { dollars: limits.dollars.map(|cap| cap.less(spent)), promised, low: low_money.or(low_turns) };
        self.cx.pick(room, Room::default())
    }

    /// A new conversation beside the main one. An outside agent does one piece at a time, all in the main one.
    fn new_thread(&self, history: &History, prefix: &str) -> Option<String> {
        self.cx.pick(Some(format!("{prefix}{}", history.pieces.len() + 1)), None)
    }

    /// Logs the brief and the piece's note as one line, so that a log has both or neither.
    fn hand_out(&self, history: &History, mut header: Header, draft: Draft) -> Result<Work, Stop> {
        let Draft { title, mut brief, data: mut note, objections, .. } = draft;
        let origin = if let Role::Revise(_) = header.role { Origin::Review } else { Origin::Task };
        if let Role::Review(reviewed) = header.role {
            let is_of_main = history.piece(reviewed).is_some_and(|piece| piece.header.thread.is_none());
            header.thread = self.new_thread(history, if is_of_main { WORK_THREAD_PREFIX } else { SIDE_THREAD_PREFIX });
        }
        let mut events = Vec::from_iter(title.map(|title| Event::notice(Level::Info, title)));
        if self.cx.worker == Worker::Outside {
            // Which pages it will touch is not known, so all are anchored first.
            let wiki = open_wiki(&self.cx.workspace)?;
            self.journal.anchor_as_reviewed(&wiki, &self.journal.writable_files()?)?;
            events.push(Note::Snapshot(self.journal.snapshot()?).into());
        }
        if !objections.is_empty() {
            let report: String =
                objections.iter().zip(1..).map(|(text, number)| format!("{number}. {text}\n")).collect();
            brief += &format!(
                "\n\nEarlier writers left these findings, often on pages that were not theirs. {}\n\n{report}",
                review::ANSWER
            );
            events.push(Note::Reviewed { thread: header.thread.clone(), report }.into());
        }
        note["work"] = json!(header);
        events.push(Event::from(System::Prompt {
            origin,
            content: vec![text_block(self.cx.redactor.redact(&brief))],
            parent_tool_use_id: header.thread.clone(),
            agent: header.label.clone().filter(|_| origin == Origin::Task),
            note: Some(note),
        }));
        // The brief quotes these pages, so the writer may edit them without a Read.
        for path in header.doubts.iter().map(|doubt| &doubt.page).collect::<BTreeSet<_>>() {
            let digest = digest_of(&self.cx.workspace, path)?.unwrap_or_default();
            events.push(
                System::File { file: FileStamp { path: path.clone(), digest, written: false, before: None } }.into(),
            );
        }
        self.journal.session.record(events)?;
        Ok(Work { id: history.pieces.len() + 1, header, is_new: true })
    }

    fn changes_of(&self, piece: &Piece, edits: &Edits) -> Result<Vec<String>, Stop> {
        let changed = self.journal.find_changes(edits)?;
        Ok(if piece.is_old { self.journal.session.state().changed_files() } else { changed })
    }

    /// Anchors the new citations of the `changed` pages, renumbers their moved ones, and re-anchors the `confirmed`.
    fn anchor(&self, changed: &[String], confirmed: &BTreeMap<String, Vec<Move>>) -> Result<(), Stop> {
        self.cx.check_branch()?;
        // An outside agent's changes may include others' commits, which must keep their drift.
        let unreviewed = confirmed.keys().filter(|path| !changed.contains(path)).chain(self.cx.pick(&[][..], changed));
        self.journal.anchor_as_reviewed(&open_wiki(&self.cx.workspace)?, &unreviewed.cloned().collect::<Vec<_>>())?;
        let mut pages: BTreeMap<&str, &[Move]> = changed.iter().map(|path| (path.as_str(), &[][..])).collect();
        pages.extend(confirmed.iter().map(|(path, moves)| (path.as_str(), &moves[..])));
        if pages.is_empty() {
            return Ok(());
        }
        self.journal.apply(open_wiki(&self.cx.workspace)?.plan_settling(&Vec::from_iter(pages)))
    }
}

/// `report` with what the session as a whole has changed and left wrong. It holds however the run ended.
pub fn sum_up(journal: &Journal, report: Report) -> Result<Report, Stop> {
    journal.catch_up()?;
    let history = journal.history();
    let (wiki, changed) = (open_wiki(&journal.workspace)?, journal.session.state().changed_files());
    let confirmed = history.outcomes().flat_map(|outcome| &outcome.confirmed);
    let is_page = |path: &&String| wiki.is_page(path) && wiki.root().join(path).exists();
    let pages = changed.iter().chain(confirmed).filter(is_page).collect::<BTreeSet<_>>().len();
    let problems = history.outcomes().flat_map(|outcome| outcome.problems.clone());
    let only_adds_questions = history.pieces.iter().any(|piece| piece.header.only_adds_questions);
    Ok(Report {
        pages: Some(pages),
        objections: history.objections(),
        problems: wiki.check(if only_adds_questions { &[] } else { &changed }).into_iter().chain(problems).collect(),
        ..report
    })
}

#[cfg(test)]
mod tests;

//! A command's state in the fields that coding-tools-mcp's clients expect.

use serde_json::{Value, json};
use stockade_command::{Outcome, Status};

use super::buffer::News;
use super::diagnostics::Diagnostic;
use super::{Job, State};
use crate::reply::{Reply, Stop, digest};
use crate::tools::inputs::{Verbosity, View};

pub const STREAMS: [&str; 2] = ["stdout", "stderr"];
const SIGKILL: i32 = 9;
/// The signals from 1 on. Those left out differ between systems.
const SIGNALS: [&str; 15] =
    ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "", "FPE", "KILL", "", "SEGV", "", "PIPE", "ALRM", "TERM"];

impl Job {
    pub fn output_ref(&self, stream: &str) -> String {
        format!("command:{}:{stream}", self.id)
    }

    /// Its status, and the output that no call has returned yet.
    pub fn report(&self, view: View) -> Result<Reply, Stop> {
        let state = &mut *self.state();
        let is_over = state.is_over();
        let news = state.streams.each_mut().map(|stream| stream.take_news(view.max_bytes, is_over));
        let outcome = state.end.as_ref().map(|(_, end)| end.as_ref().map_err(Clone::clone)).transpose()?;
        let is_timed_out = state.is_timed_out || outcome.is_some_and(|it| it.status == Status::TimedOut);
        let signal = outcome.filter(|it| it.exit_code.is_none()).map(|it| it.signal.unwrap_or(SIGKILL));
        let exit_code = outcome.and_then(|it| it.exit_code).or(signal.map(|number| -number));
        let status = match (is_over, is_timed_out, signal) {
            (false, ..) => "running",
            (_, true, _) => "timeout",
            (_, _, Some(_)) => "terminated",
            _ => "exited",
        };
        let elapsed =
            state.end.as_ref().map_or_else(|| self.started.elapsed(), |(time, _)| *time - self.started);
        let denials = outcome.map_or(&[][..], |outcome| &outcome.denials);
        let is_truncated = news.iter().any(|news| news.truncated_by.is_some());
        let mut fields = json!({
            "command_id": self.id,
            "status": status,
            "exit_code": exit_code,
            "signal": signal.map(signal_name),
            "timed_out": is_timed_out,
            "elapsed_ms": elapsed.as_millis() as u64,
            "truncated": is_truncated,
            "denials": denials,
        });
        let is_whole = view.verbosity.is_none_or(|verbosity| verbosity == Verbosity::Full);
        for ((name, news), stream) in STREAMS.iter().zip(&news).zip(&state.streams) {
            fields[format!("{name}_dropped_bytes")] = stream.dropped().into();
            if is_whole {
                fields[*name] = news.text.as_str().into();
                fields[format!("{name}_truncated")] = news.truncated_by.is_some().into();
                fields[format!("{name}_truncated_by")] = news.truncated_by.into();
                fields[format!("{name}_output_lines")] = news.text.lines().count().into();
                fields[format!("{name}_output_bytes")] = news.text.len().into();
                fields[format!("{name}_omitted_bytes")] = news.omitted.into();
            }
        }

        let mut headline = match (exit_code, signal) {
            (Some(code), _) if status == "exited" => format!("exit {code}"),
            (_, Some(signal)) if status == "terminated" => format!("terminated by {}", signal_name(signal)),
            _ => status.into(),
        };
        let mut shown = if is_whole { [news[0].text.as_str(), &news[1].text] } else { ["", ""] };
        let (preview, is_cut) = if view.verbosity == Some(Verbosity::Preview) {
            preview(&news, view.preview_bytes)
        } else {
            Default::default()
        };
        if view.verbosity == Some(Verbosity::Preview) {
            (fields["preview"], fields["preview_truncated"]) =
                (preview.as_str().into(), (is_cut || is_truncated).into());
            shown[0] = &preview;
        }
        if view.verbosity.is_some() {
            headline = format!("{headline} | {:.1} s | {}", elapsed.as_secs_f64(), extent(state));
            fields["summary"] = headline.as_str().into();
        }
        let mut notes = outcome.map(warnings).unwrap_or_default();
        if !notes.is_empty() {
            fields["warnings"] = json!(notes);
        }
        let own = [is_timed_out.then(Diagnostic::timed_out), is_truncated.then(Diagnostic::truncated)];
        let diagnostics = Vec::from_iter(own.iter().flatten().chain(&state.diagnostics));
        if !diagnostics.is_empty() {
            fields["diagnostics"] = json!(diagnostics);
            notes.extend(diagnostics.iter().map(|diagnostic| diagnostic.suggested_fix.clone()));
        }
        if is_truncated || view.verbosity.is_some() {
            notes.push(self.add_references(&mut fields, &news, state));
        }
        if !is_over {
            let arguments = json!({ "command_id": self.id, "chars": "", "yield_time_ms": 10_000 });
            fields["next_action"] = json!({ "tool": "write_stdin", "arguments": arguments });
            headline += &format!(" | poll it with write_stdin, command_id {}", self.id);
        }
        let text = digest(headline, shown, denials, &notes);
        // Colours and cursor moves are only noise to a model. The fields keep them.
        Ok(Reply { text: if self.has_terminal { without_escapes(&text) } else { text }, fields })
    }

    /// Says where the rest of the output is.
    fn add_references(&self, fields: &mut Value, news: &[News; 2], state: &State) -> String {
        let cut = STREAMS.into_iter().zip(news).filter(|(_, news)| news.truncated_by.is_some());
        let cut = Vec::from_iter(cut.map(|(name, _)| name));
        let only_errors = state.streams[0].total == 0 && state.streams[1].total > 0;
        let first = cut.first().copied().unwrap_or(STREAMS[usize::from(only_errors)]);
        fields["output_ref"] = self.output_ref(first).into();
        fields["output_stream"] = first.into();
        fields["output_refs"] = STREAMS.into_iter().map(|name| (name, self.output_ref(name))).collect();
        if !cut.is_empty() {
            let read = |name: &&str| json!({ "tool": "read_output", "arguments": { "output_ref": self.output_ref(name), "offset": 0 } });
            fields["output_truncated"] = true.into();
            fields["next_action"] = read(&first);
            fields["next_actions"] = cut.iter().map(read).collect();
            fields["truncated_output_streams"] = cut.into();
        }
        format!("output_ref {}", self.output_ref(first))
    }
}

/// Line by line, so that a sequence that is cut off swallows nothing after it.
fn without_escapes(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string())).join("\n")
}

fn signal_name(number: i32) -> String {
    let name = SIGNALS.get((number as usize).wrapping_sub(1)).filter(|name| !name.is_empty());
    name.map_or_else(|| format!("SIG{number}"), |name| format!("SIG{name}"))
}

fn warnings(outcome: &Outcome) -> Vec<String> {
    let limit = outcome.limit.map(|limit| format!("It went over the sandbox's limit on {}.", json!(limit)));
    let leftovers = (outcome.leftover_processes > 0 && outcome.status == Status::Exited).then(|| {
        "Its background processes ended with it. To keep a server, run it in the foreground of its own call.".into()
    });
    let settings = outcome
        .new_settings
        .iter()
        .map(|path| format!("It made {path}, which configures an agent. Tell the user."));
    limit.into_iter().chain(leftovers).chain(settings).collect()
}

/// The number of lines so far, and the last one.
fn extent(state: &State) -> String {
    let ends = state.streams.each_ref().map(|stream| stream.last(512));
    let unfinished = ends.iter().filter(|end| !end.is_empty() && !end.ends_with('\n')).count();
    let lines = state.streams.iter().map(|stream| stream.lines).sum::<u64>() + unfinished as u64;
    let last = ends.iter().flat_map(|end| end.lines()).map(str::trim).rfind(|line| !line.is_empty());
    format!("{lines} lines{}", last.map(|line| format!(" | {line:.120}")).unwrap_or_default())
}

/// Both streams with the middle cut out, and whether it was.
fn preview(news: &[News; 2], limit: usize) -> (String, bool) {
    const MARK: &str = "\n[...]\n";
    let text = [news[0].text.as_str(), &news[1].text].concat();
    if text.len() <= limit {
        return (text, false);
    }
    let half = limit.saturating_sub(MARK.len()) / 2;
    let (start, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    ([&text[..start], &MARK[..MARK.len().min(limit)], &text[end..]].concat(), true)
}

//! The tools that start, feed, end and read commands.

use std::time::Duration;

use serde_json::json;
use stockade_command::WindowSize;
use stockade_scan::Concern;
use stockade_server::{Input, Program, Request, Signal};

use super::Invocation;
use super::inputs::{Exec, Kill, KillSignal, ReadOutput, WriteStdin};
use crate::commands::buffer::{HEAD, TAIL};
use crate::commands::result::STREAMS;
use crate::commands::{Job, State};
use crate::consent::Person;
use crate::handler::Connection;
use crate::reply::{Reply, Stop};

const TERMINAL: WindowSize = WindowSize { rows: 40, columns: 120 };
/// A terminal echoes what is typed before the command answers it.
const SETTLE: Duration = Duration::from_millis(50);

pub async fn exec(input: Exec, person: &Person<'_>) -> Result<Reply, Stop> {
    let (door, grants, view) = (&person.connection.door, &person.connection.grants, input.view());
    if input.tty && cfg!(windows) {
        return Err(Stop::new(
            "TTY_UNSUPPORTED",
            "runtime",
            "there are no terminals on Windows; leave out tty",
        ));
    }
    let invocation = Invocation::of(&input, door)?;
    let (key, reasons) = (invocation.key(), invocation.reasons(door).await?);
    let needs = invocation.needs(&reasons, door.mode, door, "exec_command")?;
    door.commands.check_room()?;
    let approved = person.approve(needs, Some(&key), || invocation.about(&reasons)).await?;
    let request = Request {
        cwd: Some(invocation.folder).filter(|folder| *folder != door.folder),
        env: input.env,
        input: Input::Closed(input.stdin.into()),
        terminal: input.tty.then_some(TERMINAL),
        timeout: Some(input.timeout_ms.millis()),
        ..Request::new(Program::Text { text: input.cmd, shell: None })
    };
    let lacks_network = reasons.iter().any(|reason| reason.kind == Concern::Network && reason.host.is_none());
    let (job, begun) = Job::start(
        person.connection,
        grants.spend(&door.core, Some(&key), approved)?,
        request,
        lacks_network,
    )?;
    if !job
        .within(input.yield_time_ms.millis(), if input.tty { State::has_news } else { State::is_over })
        .await
    {
        let _ = begun.await;
    }
    job.report(view)
}

pub async fn write_stdin(
    input: WriteStdin,
    Connection { door, grants, .. }: &Connection,
) -> Result<Reply, Stop> {
    let (job, view, is_typed) =
        (door.commands.find(&input.command_id, grants)?, input.view(), !input.chars.is_empty());
    if is_typed {
        job.control.send(input.chars.into(), |_| {}).map_err(|mut refusal| {
            refusal.message += "; only a running command that was started with tty takes input";
            refusal
        })?;
    }
    let patience = input.yield_time_ms.millis();
    if job.within(patience, State::has_news).await && is_typed {
        job.within(SETTLE.min(patience), State::is_over).await;
    }
    job.report(view)
}

pub async fn kill(input: Kill, Connection { door, grants, .. }: &Connection) -> Result<Reply, Stop> {
    let job = door.commands.find(&input.command_id, grants)?;
    let (signal, mut sent) = match input.signal {
        KillSignal::Term => (Signal::Term, "SIGTERM"),
        KillSignal::Int => (Signal::Int, "SIGINT"),
        KillSignal::Kill => (Signal::Kill, "SIGKILL"),
    };
    let was_over = job.state().is_over();
    job.control.signal(signal);
    if !job.within(input.wait_ms.millis(), State::is_over).await {
        sent = "SIGKILL";
        job.control.cancel();
        job.within(input.kill_wait_ms.millis(), State::is_over).await;
    }
    let mut reply = job.report(input.view())?;
    let is_over = reply.fields["status"] != "running";
    let status = match (was_over, is_over, sent) {
        (true, ..) => "exited",
        (_, false, _) => "terminating",
        (_, _, "SIGKILL") => "killed",
        _ => "terminated",
    };
    reply.fields["status"] = status.into();
    reply.fields["killed"] = (is_over && !was_over).into();
    reply.fields["evicted"] = is_over.into();
    reply.fields["signal_sent"] = sent.into();
    Ok(reply)
}

pub fn read_output(input: ReadOutput, Connection { door, grants, .. }: &Connection) -> Result<Reply, Stop> {
    let parts = input.output_ref.strip_prefix("command:").and_then(|rest| rest.split_once(':'));
    let parts = parts.and_then(|(id, name)| Some((id, STREAMS.iter().position(|stream| *stream == name)?)));
    let (id, index) =
        parts.ok_or_else(|| Stop::invalid("output_ref must be command:ID:stdout or command:ID:stderr"))?;
    if input.stream.is_some_and(|stream| stream as usize != index) {
        return Err(Stop::invalid("stream is not the one that output_ref names"));
    }
    let job = door.commands.find(id, grants);
    let job = job.map_err(|stop| stop.amend(|reply| reply.fields["error"]["category"] = "runtime".into()))?;
    let (state, limit) = (job.state(), input.limit.0.min((HEAD + TAIL) as u64));
    let (stream, gap) = (&state.streams[index], state.streams[index].gap());
    let (range, content) = stream.page(input.offset, limit, state.is_over());
    let next = Some(range.end).filter(|end| *end < stream.end(state.is_over()));
    let omitted = range.start.saturating_sub(input.offset);
    let warnings =
        Vec::from_iter((omitted > 0).then(|| format!("{omitted} bytes before this were not kept.")));
    let more = next.map(|offset| format!("\n[more from offset {offset} of {}]", stream.total));
    let text = warnings
        .iter()
        .map(|warning| format!("[{warning}]\n"))
        .chain([content.clone()])
        .chain(more)
        .collect();
    let mut fields = json!({
        "output_ref": input.output_ref,
        "stream_output_ref": input.output_ref,
        "stream": STREAMS[index],
        "offset": range.start,
        "requested_offset": input.offset,
        "limit": limit,
        "content": content,
        "next_offset": next,
        "truncated": next.is_some(),
        "total_stream_bytes": stream.total,
        "total_retained_bytes": stream.retained(),
        "head_retained_bytes": gap.start,
        "retained_start_offset": if gap.is_empty() { 0 } else { gap.end },
        "evicted_gap_bytes": stream.dropped(),
        "omitted_bytes": omitted,
        "stream_dropped_bytes": stream.dropped(),
        "stdout_dropped_bytes": state.streams[0].dropped(),
        "stderr_dropped_bytes": state.streams[1].dropped(),
        "warnings": warnings,
    });
    if let Some(offset) = next {
        let arguments = json!({ "output_ref": input.output_ref, "offset": offset, "limit": limit });
        fields["next_action"] = json!({ "tool": "read_output", "arguments": arguments });
    }
    Ok(Reply { text, fields })
}

//! The summary that `run` prints when it ends, and its exit status.

use std::io::{self, Write};

use crate::cli::Exit;
use crate::cli::print::{self, count, number};
use crate::engine::{Fate, ProcessorSummary, Settings, Summary};
use crate::flow::words::without_controls;
use crate::processor::Role;

pub(super) fn write(
    out: &mut impl Write,
    summary: &Summary,
    settings: &Settings,
) -> io::Result<Exit> {
    let processors = &summary.processors;
    let store = print::shown(&settings.data_dir);
    let troubled = processors.iter().any(|it| it.gave_up || it.problems > 0)
        || summary.queues.iter().any(|queue| queue.set_aside > 0);
    if processors.iter().any(|it| it.taken > 0 || !outputs(it).is_empty()) {
        let several = processors.iter().any(|it| it.flow != processors[0].flow);
        let mut rows = vec![["PROCESSOR", "TYPE", "IN", "OUT"].map(String::from)];
        for it in processors {
            let name = if several { format!("{}/{}", it.flow, it.name) } else { it.name.clone() };
            let taken = if it.role == Role::Source { String::new() } else { number(it.taken) };
            rows.push([name, it.type_name.into(), taken, outputs(it).join(", ")]);
        }
        print::table(out, &rows, &[2])?;
        let ended = if summary.finished { "Finished" } else { "Stopped" };
        writeln!(out, "\n{ended} after {:.2} s.", summary.elapsed.as_secs_f64())?;
    } else if !troubled && processors.iter().all(|it| it.blocked_by.is_none()) {
        writeln!(out, "Nothing was new. The store in {store} remembers what has been done.")?;
        let help = "delete that folder and the flow's output, or use another --data-dir";
        writeln!(out, "To start over, {help}.")?;
    }
    for note in processors.iter().flat_map(notes) {
        writeln!(out, "{}", without_controls(&note))?;
    }
    for queue in summary.queues.iter().filter(|queue| queue.set_aside > 0) {
        let lost = count(queue.set_aside, "FlowFile");
        writeln!(out, "{}: {lost} in damaged swap files; see `flowfile store check`.", queue.name)?;
    }
    let queued = summary.queued();
    let dead = summary.dead_letters();
    if queued + dead > 0 {
        let queued = count(queued, "queued FlowFile");
        let dead = count(dead, "dead letter");
        writeln!(out, "The store in {store} holds {queued} and {dead}; see `flowfile status`.")?;
    }
    let ran_to_end = settings.once && summary.finished;
    if ran_to_end && troubled {
        return Ok(Exit::Failed);
    }
    let made_dead_letters = processors.iter().any(|it| it.dead_letters > 0);
    Ok(if ran_to_end && made_dead_letters { Exit::DeadLetters } else { Exit::Done })
}

fn outputs(it: &ProcessorSummary) -> Vec<String> {
    let sent = it.sent.iter().filter(|sent| sent.count > 0);
    let sent = sent.filter_map(|sent| match (sent.fate, sent.relationship.as_str(), it.role) {
        (Fate::DeadLetters, ..) | (Fate::Dropped, "original", _) => None,
        (Fate::Dropped, "success", Role::Sink) => Some(format!("{} done", number(sent.count))),
        (Fate::Dropped, name, _) => Some(format!("{} {name} (dropped)", number(sent.count))),
        (Fate::Connected, name, _) => Some(format!("{} {name}", number(sent.count))),
    });
    let expired = (it.expired > 0).then(|| format!("{} expired", number(it.expired)));
    let dead = (it.dead_letters > 0).then(|| count(it.dead_letters, "dead letter"));
    sent.chain(expired).chain(dead).collect()
}

fn notes(it: &ProcessorSummary) -> impl Iterator<Item = String> {
    let name = format!("{}/{}", it.flow, it.name);
    let dead = it.reason.as_ref().map(|reason| match it.dead_letters {
        1 => format!("{name} made a dead letter: {reason}"),
        all => format!("{name} made {} dead letters. The first: {reason}", number(all)),
    });
    let outcome =
        if it.gave_up { "gave up, and its work waits for the next run" } else { "was retrying" };
    let error = it.fault.as_ref().map(|error| format!("{name} {outcome}: {error}"));
    let problems =
        (it.problems > 0).then(|| format!("{name} logged {}.", count(it.problems, "problem")));
    let blocked =
        it.blocked_by.as_ref().map(|full| format!("{name} has more to do, but {full} is full."));
    [dead, error, problems, blocked].into_iter().flatten()
}

//! Prints how this pool compares with the fastest other pool on each kind of work.

#![forbid(unsafe_code)]

use std::io::{Write, stdout};
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use pool_benches::race::{Standing, race};
use pool_benches::rows::{self, Row, Setup};

/// Times this pool against its peers. Ours runs at its default settings.
#[derive(Parser)]
struct Options {
    /// The ids of the rows to run [default: all]
    rows: Vec<String>,
    /// Print one JSON object for each row
    #[arg(long)]
    json: bool,
    /// List the rows and run none
    #[arg(long)]
    list: bool,
    /// tokio's workers, and the tasks or threads in the rows that keep every core busy
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// How many times each contender runs
    #[arg(long, default_value = "5")]
    rounds: NonZero<u8>,
    /// How long each run is measured for
    #[arg(long, default_value = "100")]
    millis: NonZero<u16>,
    /// Run only our pool, for a profiler
    #[arg(long)]
    ours: bool,
}

fn main() -> ExitCode {
    match compare(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("compare: {error}");
            ExitCode::FAILURE
        }
    }
}

fn compare(options: &Options) -> Result<(), Box<dyn std::error::Error>> {
    let setup = Setup { threads: options.threads.into(), window: Duration::from_millis(options.millis.get().into()) };
    let rows = choose(rows::all(setup), &options.rows)?;
    let (count, mut out) = (rows.len(), stdout());
    if options.list {
        return Ok(rows.iter().try_for_each(|row| writeln!(out, "{:<20} {}", row.id, row.work))?);
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its times mean nothing: add --release.");
    }
    if !options.json && !options.ours {
        writeln!(out, "Ours has its default settings. Where the connection does nothing, peers have their fastest:")?;
        writeln!(out, "no timeout and no check. Times are medians in ns, and a ratio above 1 is in our favour.\n")?;
        writeln!(out, "| Row | Work | Ours | Fastest peer | Ratio | Range | Target |\n|---|---|--:|---|--:|--:|--:|")?;
    }
    for (index, Row { id, work, target, field }) in rows.into_iter().enumerate() {
        eprint!("[{}/{count}] {id} ...{}", index + 1, if std::io::IsTerminal::is_terminal(&out) { '\r' } else { '\n' });
        let (mut ours, peers) = match field() {
            Ok(field) => field,
            Err(missing) if options.rows.is_empty() => {
                eprintln!("{id} is left out: {missing}");
                continue;
            }
            Err(missing) => return Err(format!("{id}: {missing}").into()),
        };
        if options.ours {
            let times: Vec<_> = (0..options.rounds.get()).map(|_| ours.run()).collect();
            writeln!(out, "{id:<20} {times:.1?}")?;
            continue;
        }
        let Standing { ours_ns, peer, peer_ns, ratio, ratio_range: (low, high) } =
            race(ours, peers, options.rounds.get().into());
        if options.json {
            let line =
                serde_json::json!({ "id": id, "ours_ns": ours_ns, "peer": peer, "peer_ns": peer_ns, "ratio": ratio });
            writeln!(out, "{line}")?;
        } else {
            let verdict = if ratio < target { " (missed)" } else { "" };
            write!(out, "| `{id}` | {work} | {ours_ns:.0} | {peer} {peer_ns:.0} | {ratio:.2} ")?;
            writeln!(out, "| {low:.2} to {high:.2} | {target}{verdict} |")?;
        }
    }
    Ok(())
}

fn choose(mut rows: Vec<Row>, ids: &[String]) -> Result<Vec<Row>, String> {
    let names = |row: &Row, id: &String| row.id.eq_ignore_ascii_case(id.trim());
    if let Some(unknown) = ids.iter().find(|id| !rows.iter().any(|row| names(row, id))) {
        return Err(format!("there is no row {unknown:?}; --list shows them"));
    }
    rows.retain(|row| ids.is_empty() || ids.iter().any(|id| names(row, id)));
    Ok(rows)
}

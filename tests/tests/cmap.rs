//! MongoDB's Connection Monitoring and Pooling test files, run on a virtual clock.
//!
//! A file that asks for a server's fail point gets a simulated one: to a pool, that is only a
//! connect that is slow or fails.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use pool_core::{Clear, CloseReason, ErrorKind, Event, Settings, Sweep};
use pool_tests::mock::{Behaviour, Call, MockError, Server};
use pool_tests::rig::{Caller, Loan, Rig, Runtime, Shape};
use serde_json::{Value, json};

/// How long a wait that names no timeout may take.
const PATIENCE_MILLIS: u64 = 60_000;
const ADDRESS: &str = "mock:27017";

#[test]
#[ignore = "needs MongoDB's test files in MONGODB_SPEC_DIR"]
fn every_file_passes_on_tokio() {
    run_every_file(Runtime::Tokio);
}

#[test]
#[ignore = "needs MongoDB's test files in MONGODB_SPEC_DIR"]
fn every_file_passes_on_threads() {
    run_every_file(Runtime::Std);
}

fn run_every_file(runtime: Runtime) {
    pool_tests::spec::run_all(&["connection-monitoring-and-pooling"], |file| run_file(runtime, file));
}

fn run_file(runtime: Runtime, file: &Value) {
    assert_eq!(file["version"], 1, "not a file in the CMAP test format");
    let rig = runtime.rig_with(server(&file["failPoint"]), Shape { observed: true, keyed: false }, settings(file));
    let mut run = Run { threads: HashMap::new(), labelled: HashMap::new(), unlabelled: Vec::new(), rig };
    let result = list(&file["operations"]).iter().try_for_each(|operation| run.perform(operation));

    let error = result.err().map_or(Value::Null, describe_error);
    assert!(error.is_null() == file["error"].is_null() && matches(&file["error"], &error), "ended with {error}");
    let mut events = run.events();
    events.retain(|event| !list(&file["ignore"]).contains(&event["type"]));
    assert!(matches(&file["events"], &json!(events)), "expected {:#}, got {:#}", file["events"], json!(events));
    run.wind_down();
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn settings(file: &Value) -> Settings {
    let mut settings = Settings::cmap();
    for (option, value) in file["poolOptions"].as_object().into_iter().flatten() {
        let positive = value.as_u64().filter(|&number| number > 0);
        let (count, millis) = (positive.map(|count| count as u32), positive.map(Duration::from_millis));
        match option.as_str() {
            "maxPoolSize" => settings.max_size = count,
            "minPoolSize" => settings.min_size = count.unwrap_or(0),
            "maxConnecting" => settings.max_connecting = count,
            "maxIdleTimeMS" => settings.idle_timeout = millis,
            "waitQueueTimeoutMS" => settings.wait_timeout = millis,
            "backgroundThreadIntervalMS" => settings.sweep = millis.map_or(Sweep::Never, Sweep::Every),
            "appName" => {}
            _ => panic!("unknown pool option {option}"),
        }
    }
    settings
}

fn server(fail_point: &Value) -> Server {
    let (server, data) = (Server::default(), &fail_point["data"]);
    let delay = data["blockTimeMS"].as_u64().filter(|_| data["blockConnection"] == true).map(Duration::from_millis);
    let fails = !data["errorCode"].is_null() || data["closeConnection"] == true;
    let behaviour = match (delay, fails) {
        (None, false) => Behaviour::Succeed,
        (Some(delay), false) => Behaviour::Take(delay),
        (delay, true) => Behaviour::FailAfter(delay.unwrap_or_default(), MockError::Refused),
    };
    server.make(Call::Connect, behaviour);
    server
        .ledger()
        .behaves_after
        .extend(fail_point["mode"]["times"].as_u64().map(|times| (Call::Connect, times as u32)));
    server.ledger().clears_on_connect_failure = true;
    server
}

#[derive(Default)]
struct Thread {
    operations: VecDeque<Value>,
    blocked_on: Option<Blocker>,
    error: Option<ErrorKind>,
}

enum Blocker {
    Checkout { caller: Caller, label: Option<String> },
    Sleep { millis_left: u64 },
}

struct Run {
    /// The main thread has the empty name.
    threads: HashMap<String, Thread>,
    labelled: HashMap<String, Loan>,
    unlabelled: Vec<Loan>,
    rig: Rig,
}

impl Run {
    /// Performs one operation as the main thread.
    fn perform(&mut self, operation: &Value) -> Result<(), ErrorKind> {
        let text = |key: &str| operation[key].as_str().unwrap_or_default();
        match (text("thread"), text("name")) {
            ("", "start") => drop(self.threads.insert(text("target").into(), Thread::default())),
            ("", "waitForThread") => self.join(text("target"))?,
            ("", "waitForEvent") => {
                let count = |run: &Self| run.events().iter().filter(|event| event["type"] == text("event")).count();
                let timeout = operation["timeout"].as_u64().unwrap_or(PATIENCE_MILLIS);
                self.wait_until(timeout, |run| count(run) as u64 >= operation["count"].as_u64().unwrap());
            }
            (thread, _) => {
                self.threads.entry(thread.into()).or_default().operations.push_back(operation.clone());
                self.run_threads();
                self.join("")?;
            }
        }
        Ok(())
    }

    fn join(&mut self, name: &str) -> Result<(), ErrorKind> {
        let is_done = |thread: &Thread| thread.blocked_on.is_none() && thread.operations.is_empty();
        self.wait_until(PATIENCE_MILLIS, |run| run.threads.get(name).is_none_or(is_done));
        self.threads.get(name).and_then(|thread| thread.error).map_or(Ok(()), Err)
    }

    fn wait_until(&mut self, timeout_millis: u64, is_over: impl Fn(&Self) -> bool) {
        for _ in 0..timeout_millis {
            if is_over(self) {
                return;
            }
            self.rig.advance(Duration::from_millis(1));
            for thread in self.threads.values_mut() {
                if let Some(Blocker::Sleep { millis_left }) = &mut thread.blocked_on {
                    *millis_left = millis_left.saturating_sub(1);
                }
            }
            self.run_threads();
        }
        assert!(is_over(self), "timed out; the events so far: {:#}", json!(self.events()));
    }

    /// Runs every thread as far as it can go.
    fn run_threads(&mut self) {
        let mut threads = std::mem::take(&mut self.threads);
        while threads.values_mut().any(|thread| self.step(thread)) {}
        self.threads = threads;
    }

    /// False if the thread is blocked or done.
    fn step(&mut self, thread: &mut Thread) -> bool {
        let is_over = |blocker: &mut Blocker| match blocker {
            Blocker::Checkout { caller, .. } => !caller.is_waiting(),
            Blocker::Sleep { millis_left } => *millis_left == 0,
        };
        if let Some(Blocker::Checkout { caller, label }) = thread.blocked_on.take_if(is_over) {
            match (caller.answer(), label) {
                (Ok(loan), Some(label)) => self.unlabelled.extend(self.labelled.insert(label, loan.unwrap())),
                (Ok(loan), None) => self.unlabelled.extend(loan),
                (Err(failure), _) => (thread.error, thread.operations) = (failure.kind, VecDeque::new()),
            }
            return true;
        }
        let Some(operation) = thread.blocked_on.is_none().then(|| thread.operations.pop_front()).flatten() else {
            return false;
        };
        match operation["name"].as_str().unwrap() {
            "checkOut" => {
                let label = operation["label"].as_str().map(String::from);
                thread.blocked_on = Some(Blocker::Checkout { caller: self.rig.get(), label });
            }
            "wait" => thread.blocked_on = Some(Blocker::Sleep { millis_left: operation["ms"].as_u64().unwrap() }),
            "checkIn" => self.rig.release(self.labelled.remove(operation["connection"].as_str().unwrap()).unwrap()),
            "clear" => {
                let interrupt = operation["interruptInUseConnections"] == true;
                self.rig.act(|pool| pool.clear_with(Clear { pause: true, interrupt }));
            }
            "close" => self.rig.act(|pool| pool.close()),
            "ready" => self.rig.act(|pool| pool.resume()),
            other => panic!("unknown operation {other}"),
        }
        true
    }

    fn events(&self) -> Vec<Value> {
        self.rig.server.ledger().events.iter().filter_map(describe_event).collect()
    }

    /// Ends the callers that the file left waiting, so that the rig can check for leaks.
    fn wind_down(self) {
        self.rig.act(|pool| pool.close());
        self.rig.release((self.threads, self.labelled, self.unlabelled));
    }
}

/// The event as the files spell it, unless the specification has no such event.
fn describe_event(event: &Event) -> Option<Value> {
    let millis = |duration: Duration| duration.as_millis() as u64;
    let mut described = match *event {
        Event::PoolCreated { max_size, min_size, max_connecting, idle_timeout, wait_timeout, .. } => {
            let options = json!({
                "maxPoolSize": max_size.unwrap_or(0),
                "minPoolSize": min_size,
                "maxConnecting": max_connecting,
                "maxIdleTimeMS": idle_timeout.map_or(0, millis),
                "waitQueueTimeoutMS": wait_timeout.map_or(0, millis),
            });
            json!({ "type": "ConnectionPoolCreated", "options": options })
        }
        Event::PoolReady => json!({ "type": "ConnectionPoolReady" }),
        Event::PoolCleared { interrupt } => {
            json!({ "type": "ConnectionPoolCleared", "interruptInUseConnections": interrupt })
        }
        Event::PoolClosed => json!({ "type": "ConnectionPoolClosed" }),
        Event::ConnectionCreated { id } => json!({ "type": "ConnectionCreated", "connectionId": id }),
        Event::ConnectionReady { id, duration } => {
            json!({ "type": "ConnectionReady", "connectionId": id, "duration": millis(duration) })
        }
        Event::ConnectionClosed { id, reason } => {
            let reason = match reason {
                CloseReason::Stale => "stale",
                CloseReason::Idle => "idle",
                CloseReason::PoolClosed => "poolClosed",
                _ => "error",
            };
            json!({ "type": "ConnectionClosed", "connectionId": id, "reason": reason })
        }
        Event::CheckoutStarted => json!({ "type": "ConnectionCheckOutStarted" }),
        Event::CheckedOut { id, duration } => {
            json!({ "type": "ConnectionCheckedOut", "connectionId": id, "duration": millis(duration) })
        }
        Event::CheckoutFailed { reason, duration } => {
            let reason = match reason {
                ErrorKind::Closed => "poolClosed",
                ErrorKind::Timeout => "timeout",
                _ => "connectionError",
            };
            json!({ "type": "ConnectionCheckOutFailed", "reason": reason, "duration": millis(duration) })
        }
        Event::CheckedIn { id, .. } => json!({ "type": "ConnectionCheckedIn", "connectionId": id }),
        _ => return None,
    };
    described["address"] = json!(ADDRESS);
    Some(described)
}

fn describe_error(kind: ErrorKind) -> Value {
    let (name, message) = match kind {
        ErrorKind::Closed => {
            ("PoolClosedError", "Attempted to check out a connection from closed connection pool".into())
        }
        ErrorKind::Timeout => {
            ("WaitQueueTimeoutError", "Timed out while checking out a connection from connection pool".into())
        }
        ErrorKind::Paused => ("PoolClearedError", kind.to_string()),
        _ => ("ConnectionError", kind.to_string()),
    };
    json!({ "type": name, "message": message, "address": ADDRESS })
}

/// The format's rule: 42 stands for any value, and whatever is not expected is not compared.
fn matches(expected: &Value, actual: &Value) -> bool {
    match expected {
        _ if *expected == 42 || *expected == "42" => !actual.is_null(),
        Value::Object(fields) => actual.is_object() && fields.iter().all(|(key, field)| matches(field, &actual[key])),
        Value::Array(items) => {
            actual.is_array() && items.iter().enumerate().all(|(at, item)| matches(item, &actual[at]))
        }
        _ => expected == actual,
    }
}

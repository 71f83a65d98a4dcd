//! Files that feed hellos and errors to a topology, and describe it after each phase.

use bson::oid::ObjectId;
use pool_core::topology::{CheckFailure, CheckFailureKind, Origin, Server, Timing, Topology, View};
use pool_core::{Instant, Span};
use pool_mongodb::CommandError;
use pool_mongodb::discovery::{Deployment, DeploymentKind, Failure, Hello, ServerKind};
use serde_json::{Value, json};

use crate::{answer, document, list, sorted, text, uri};

pub fn run(file: &Value) {
    let Some(uri) = uri::parse_or_assert_refusal(text(&file["uri"])) else {
        return;
    };
    let mut topology = Topology::new(Deployment::of(&uri), uri.hosts().to_vec(), Timing::default());
    assert!(!list(&file["phases"]).is_empty());
    for phase in list(&file["phases"]) {
        for response in list(&phase["responses"]) {
            respond(&mut topology, &response[0], &response[1]);
        }
        for error in list(&phase["applicationErrors"]) {
            fail(&mut topology, error);
        }
        compare(topology.view(), &phase["outcome"]);
    }
}

fn find<'a>(view: &'a View<Deployment>, address: &Value) -> Option<&'a Server<Deployment>> {
    view.servers().at(&text(address).parse().unwrap())
}

fn respond(topology: &mut Topology<Deployment>, address: &Value, reply: &Value) {
    // A removed server has no monitor, and so no way to answer.
    let Some(id) = find(topology.view(), address).map(Server::id) else {
        return;
    };
    let reply = document(reply);
    let failure = match Hello::parse(&reply) {
        Ok(hello) => return answer(topology, id, hello, Span::ZERO),
        Err(_) if reply.is_empty() => CheckFailure::new(CheckFailureKind::Disconnected, "network error"),
        Err(error) => CheckFailure::new(CheckFailureKind::Refused, error),
    };
    topology.finish_check(id, Err(failure), Instant::ORIGIN);
}

fn fail(topology: &mut Topology<Deployment>, error: &Value) {
    let current = find(topology.view(), &error["address"]).unwrap().origin();
    let origin = Origin { generation: error["generation"].as_u64().unwrap_or(current.generation), ..current };
    let reply = error.get("response").map(document);
    let reply = reply.and_then(|reply| CommandError::check(reply).err());
    let failure = match (text(&error["when"]), text(&error["type"]), &reply) {
        ("beforeHandshakeCompletes", "network" | "timeout", _) => Failure::Unreachable,
        ("beforeHandshakeCompletes", "command", Some(reply)) => Failure::Rejected(reply),
        ("afterHandshakeCompletes", "network", _) => Failure::Disconnected(&"network error"),
        ("afterHandshakeCompletes", "timeout", _) => Failure::TimedOut,
        ("afterHandshakeCompletes", "command", Some(reply)) => Failure::Command(reply),
        _ => panic!("unknown application error {error}"),
    };
    topology.report_failure(origin, failure);
}

/// Every expected field is compared, and one that is not understood fails the file.
fn compare(view: &View<Deployment>, outcome: &Value) {
    let deployment = view.rules();
    for (field, expected) in outcome.as_object().unwrap() {
        let actual = match field.as_str() {
            "servers" => {
                compare_servers(view, expected);
                continue;
            }
            "topologyType" => json!(topology_type(view)),
            "setName" => json!(deployment.set_name()),
            "maxSetVersion" => json!(deployment.max_set_version()),
            "maxElectionId" => json!(deployment.max_election_id().map(object_id)),
            "compatible" => json!(view.incompatibility().is_none()),
            "logicalSessionTimeoutMinutes" => json!(Deployment::session_timeout_minutes(view.servers())),
            _ => panic!("unknown outcome {field}"),
        };
        assert_eq!(&actual, expected, "{field}");
    }
}

fn compare_servers(view: &View<Deployment>, expected: &Value) {
    let expected = expected.as_object().unwrap();
    assert_eq!(sorted(view.servers().iter().map(Server::address)), sorted(expected.keys()));
    for server in view.servers().iter() {
        let (address, hello) = (server.address().to_string(), server.report());
        for (field, expected) in expected[&address].as_object().unwrap() {
            let actual = match field.as_str() {
                "error" if server.error().is_some_and(|it| it.contains(text(expected))) => continue,
                "error" => json!(server.error()),
                "type" => json!(server_type(server)),
                "setName" => json!(hello.and_then(|it| it.set_name.as_ref())),
                "setVersion" => json!(hello.and_then(|it| it.set_version)),
                "electionId" => json!(hello.and_then(|it| it.election_id).map(object_id)),
                "minWireVersion" => json!(hello.map(|it| it.wire_versions.start())),
                "maxWireVersion" => json!(hello.map(|it| it.wire_versions.end())),
                "logicalSessionTimeoutMinutes" => json!(hello.and_then(|it| it.session_timeout_minutes)),
                "pool" => json!({ "generation": server.origin().generation }),
                "topologyVersion" => json!(server.memo.topology_version.map(|version| json!({
                    "processId": object_id(version.process_id),
                    "counter": { "$numberLong": version.counter.to_string() },
                }))),
                _ => panic!("unknown server field {field}"),
            };
            assert_eq!(&actual, expected, "{field} of {address}");
        }
    }
}

fn object_id(id: ObjectId) -> Value {
    json!({ "$oid": id.to_hex() })
}

fn topology_type(view: &View<Deployment>) -> &'static str {
    let has_primary = view.servers().iter().any(|it| server_type(it) == "RSPrimary");
    match view.rules().kind() {
        DeploymentKind::Unknown => "Unknown",
        DeploymentKind::Single => "Single",
        DeploymentKind::Sharded => "Sharded",
        DeploymentKind::ReplicaSet if has_primary => "ReplicaSetWithPrimary",
        DeploymentKind::ReplicaSet => "ReplicaSetNoPrimary",
    }
}

pub const SERVER_TYPES: [(&str, ServerKind); 7] = [
    ("Standalone", ServerKind::Standalone),
    ("Mongos", ServerKind::Mongos),
    ("RSPrimary", ServerKind::Primary),
    ("RSSecondary", ServerKind::Secondary),
    ("RSArbiter", ServerKind::Arbiter),
    ("RSOther", ServerKind::Other),
    ("RSGhost", ServerKind::Ghost),
];

fn server_type(server: &Server<Deployment>) -> &'static str {
    match server.report() {
        Some(hello) => SERVER_TYPES.iter().find(|(_, kind)| *kind == hello.kind).unwrap().0,
        None if server.memo.possible_primary => "PossiblePrimary",
        None => "Unknown",
    }
}

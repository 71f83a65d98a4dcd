//! A RabbitMQ broker.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{Process, free_port, wait_for};

/// The `rabbitmq-server` on Debian's PATH is a wrapper that switches to the system's user and folders.
const DEBIAN_SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

/// Keeps the clustering port and the syslog client's socket on loopback, for any node that is started.
const ON_LOOPBACK: &str =
    "-kernel inet_dist_use_interface {127,0,0,1} -syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]} -start_epmd false";

pub struct RabbitMq {
    pub port: u16,
    process: Option<Process>,
    folder: TempDir,
}

impl RabbitMq {
    /// Starts a broker on which these users, each with a password, may do anything.
    pub fn start(logins: &[(&str, &str)]) -> Self {
        let mut broker = Self { port: free_port(), process: None, folder: TempDir::new().unwrap() };
        let user = |&(name, password)| json!({ "name": name, "password": password, "tags": "" });
        let rights = |&(name, _)| json!({ "user": name, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*" });
        let definitions = json!({
            "vhosts": [{ "name": "/" }],
            "users": logins.iter().map(user).collect::<Vec<_>>(),
            "permissions": logins.iter().map(rights).collect::<Vec<_>>(),
        });
        let file = |name| broker.folder.path().join(name);
        std::fs::write(file("definitions.json"), definitions.to_string()).unwrap();
        let settings = format!(
            "listeners.tcp.1 = 127.0.0.1:{}\nload_definitions = {}\n",
            broker.port,
            file("definitions.json").display()
        );
        std::fs::write(file("rabbitmq.conf"), settings).unwrap();
        broker.restart();
        broker
    }

    /// Kills the broker if it is running, and starts it on the same port.
    pub fn restart(&mut self) {
        self.kill();
        let mut command =
            Command::new(if Path::new(DEBIAN_SERVER).exists() { DEBIAN_SERVER } else { "rabbitmq-server" });
        let file = |name| self.folder.path().join(name);
        command.current_dir(&self.folder).envs([
            ("HOME", file("")),
            ("RABBITMQ_CONF_ENV_FILE", file("none")),
            ("RABBITMQ_CONFIG_FILE", file("rabbitmq.conf")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", file("plugins")),
            ("RABBITMQ_LOG_BASE", file("log")),
            ("RABBITMQ_MNESIA_BASE", file("data")),
        ]);
        command.envs([
            ("RABBITMQ_NODENAME", "rabbit@localhost"),
            ("ERL_AFLAGS", ON_LOOPBACK),
            // With its name and port given from the start, the node needs no epmd, and is kept from the system's.
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", &format!("-sname rabbit@localhost -erl_epmd_port {}", free_port())),
            ("ERL_EPMD_PORT", &free_port().to_string()),
            // The script then becomes the broker, and not its parent, so that killing it is enough.
            ("RUNNING_UNDER_SYSTEMD", "true"),
        ]);
        self.process = Some(Process::spawn(&mut command));
        wait_for("RabbitMQ to start", || TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok());
    }

    /// Stops the broker at once, as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.port)
    }
}

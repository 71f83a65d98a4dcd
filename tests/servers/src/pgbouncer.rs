//! PgBouncer in transaction mode, in front of a test's own PostgreSQL.

use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use crate::postgres::{PASSWORD, build_unprivileged_command};
use crate::{Postgres, Process, free_port, wait_for};

pub struct PgBouncer {
    pub port: u16,
    _process: Process,
    _directory: TempDir,
}

impl PgBouncer {
    /// Shares at most `backend_count` backends among its clients, in round-robin order. Only the superuser can log in.
    pub fn start(server: &Postgres, backend_count: usize) -> Self {
        let port = free_port();
        let directory = TempDir::new().unwrap();
        std::fs::set_permissions(&directory, std::fs::Permissions::from_mode(0o755)).unwrap();
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users.txt\n\
             pool_mode = transaction\ndefault_pool_size = {backend_count}\nserver_round_robin = 1\n",
            server.port
        );
        std::fs::write(directory.path().join("pgbouncer.ini"), configuration).unwrap();
        std::fs::write(directory.path().join("users.txt"), format!("\"postgres\" \"{PASSWORD}\"\n")).unwrap();
        // Debian's directory for it is not on an ordinary user's PATH.
        let program = Some(Path::new("/usr/sbin/pgbouncer")).filter(|path| path.exists());
        let mut command = build_unprivileged_command(program.unwrap_or(Path::new("pgbouncer")), directory.path());
        let process = Process::spawn(command.arg("pgbouncer.ini").current_dir(&directory));
        wait_for("PgBouncer to start", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        Self { port, _process: process, _directory: directory }
    }

    /// For the superuser, with no options.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }
}

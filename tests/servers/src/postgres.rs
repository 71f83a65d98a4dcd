//! A PostgreSQL server.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Authority, Process, free_port, output_of, wait_for};

/// The superuser is `postgres`.
pub(crate) const PASSWORD: &str = "only-for-tests";

pub struct Postgres {
    pub port: u16,
    process: Option<Process>,
    directory: TempDir,
    program_directory: PathBuf,
}

impl Postgres {
    /// Starts the system's PostgreSQL, which on Debian 12 is version 15.
    pub fn start() -> Self {
        Self::start_from(find_program_directory())
    }

    /// Starts PostgreSQL 18 from the directory `$POSTGRES_18_BIN`.
    pub fn start_18() -> Self {
        Self::start_from(std::env::var_os("POSTGRES_18_BIN").expect("POSTGRES_18_BIN is not set").into())
    }

    fn start_from(program_directory: PathBuf) -> Self {
        let mut server = Self::new(program_directory);
        let password_file = server.directory.path().join("password");
        std::fs::write(&password_file, PASSWORD).unwrap();
        let options = ["--no-sync", "-U", "postgres", "-A", "scram-sha-256", "--pwfile"];
        output_of(server.program("initdb").args(options).arg(password_file));
        server.restart();
        server
    }

    /// Restarts the server so that it takes only TLS. The role `certified` logs in with a certificate.
    pub fn require_tls(&mut self, authority: &Authority) {
        let (data, identity) = (self.directory.path().join("data"), authority.server(&["127.0.0.1"]));
        let owner = data.metadata().unwrap().uid();
        for (source, name) in
            [(&identity.file, "server.crt"), (&identity.file, "server.key"), (&authority.file, "root.crt")]
        {
            std::fs::copy(source, data.join(name)).unwrap();
            std::os::unix::fs::chown(data.join(name), Some(owner), None).unwrap();
            std::fs::set_permissions(data.join(name), std::fs::Permissions::from_mode(0o600)).unwrap();
        }
        std::fs::write(data.join("postgresql.auto.conf"), "ssl = on\nssl_ca_file = 'root.crt'\n").unwrap();
        let rules = "hostssl all certified 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
        std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
        self.restart();
    }

    /// Starts a streaming standby of this server.
    pub fn start_standby(&self) -> Self {
        let mut standby = Self::new(self.program_directory.clone());
        output_of(standby.program("pg_basebackup").args(["-R", "-c", "fast", "-N", "-D", "data", "-d", &self.url()]));
        standby.restart();
        standby
    }

    fn new(program_directory: PathBuf) -> Self {
        let directory = TempDir::new().unwrap();
        // So that the server's own user can make its data directory here.
        std::fs::set_permissions(&directory, std::fs::Permissions::from_mode(0o1777)).unwrap();
        Self { port: free_port(), process: None, directory, program_directory }
    }

    /// Stops the server if it is running, and starts it on the same port.
    pub fn restart(&mut self) {
        self.kill();
        let options = ["-h", "127.0.0.1", "-k", "", "-F", "-p", &self.port.to_string()];
        self.process = Some(Process::spawn(self.program("postgres").args(options)));
        wait_for("PostgreSQL to start", || self.psql("select 1").output().is_ok_and(|output| output.status.success()));
    }

    /// Stops the server at once, as a crash would.
    pub fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal("CONT");
            process.end_with("QUIT");
        }
    }

    /// Lets roles with an MD5 password log in. The others go on using SCRAM.
    pub fn allow_md5(&self) {
        std::fs::write(self.directory.path().join("data/pg_hba.conf"), "host all all 127.0.0.1/32 md5\n").unwrap();
        self.sql("select pg_reload_conf()");
    }

    /// The postmaster.
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("PostgreSQL is not running")
    }

    /// For the superuser.
    pub fn url(&self) -> String {
        self.url_for("postgres", PASSWORD)
    }

    pub fn url_for(&self, user: &str, password: &str) -> String {
        format!("postgres://{user}:{password}@127.0.0.1:{}/postgres", self.port)
    }

    /// Runs a statement as the superuser, on a connection of its own, and returns the bare result.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        output_of(&mut self.psql(statement))
    }

    fn psql(&self, statement: &str) -> Command {
        let mut psql = self.program("psql");
        psql.args(["-XAt", "-d", &self.url(), "-c", statement]);
        psql
    }

    /// One of PostgreSQL's programs, which refuse to run as root.
    fn program(&self, name: &str) -> Command {
        let mut command = build_unprivileged_command(&self.program_directory.join(name), self.directory.path());
        // psql gives up on TLS if it may not look for certificates in its home.
        command.env("HOME", self.directory.path());
        command.current_dir(&self.directory).env("PGDATA", self.directory.path().join("data"));
        command
    }
}

/// Runs `program` as `postgres` if the owner of `directory`, which is the current user, is root.
pub(crate) fn build_unprivileged_command(program: &Path, directory: &Path) -> Command {
    if directory.metadata().unwrap().uid() != 0 {
        return Command::new(program);
    }
    let mut command = Command::new("setpriv");
    command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]).arg(program);
    command
}

/// Debian keeps the server's programs off the PATH. Elsewhere they are on it.
fn find_program_directory() -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap_or_default()
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

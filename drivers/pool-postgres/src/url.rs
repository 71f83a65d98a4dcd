//! Reading a connection string.
//!
//! tokio-postgres parses it. But it refuses libpq's options for certificates, and its errors can
//! quote a piece of a badly escaped password. So the options are split up here first.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::Error;

/// The options whose values are fixed words, so that their case does not matter.
const WORD_OPTIONS: [&str; 5] =
    ["channel_binding", "load_balance_hosts", "sslmode", "sslnegotiation", "target_session_attrs"];

/// With tokio-postgres's default, a borrower would wait two hours for a server that has vanished.
const DEFAULTS: [(&str, &str); 2] = [("keepalives_idle", "60"), ("keepalives_interval", "10")];

/// How much of the server's certificate `sslmode` asks to verify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Verify {
    #[default]
    Nothing,
    Issuer,
    IssuerAndName,
}

/// The options that tokio-postgres does not know.
#[derive(Debug, Default)]
pub(crate) struct Certificates {
    pub verify: Verify,
    pub root: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub is_pgbouncer: bool,
}

type Options = Vec<(String, String)>;

pub(crate) fn parse(text: &str) -> Result<(Config, Certificates), Error> {
    read(text.trim()).map_err(invalid)
}

pub(crate) fn invalid(error: Error) -> Error {
    error.prefixed("invalid PostgreSQL URL: ")
}

fn read(text: &str) -> Result<(Config, Certificates), Error> {
    let url = text.split_once("://").filter(|(scheme, _)| !scheme.contains('='));
    let (address, options) = match url {
        Some((scheme, rest)) if ["postgres", "postgresql"].contains(&&*scheme.to_lowercase()) => {
            split_url(rest).map(|(address, options)| (Some(address), options))?
        }
        None if text.contains('=') => (None, split_keywords(text)?),
        _ => return Err(Error::permanent("it must start with postgres:// or postgresql://")),
    };
    let mut certificates = Certificates::default();
    let mut known = Vec::from(DEFAULTS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let mut follows_password = false;
    for (key, value) in options {
        let key = key.trim().to_lowercase();
        let is_name = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let Some(value) = certificates.take(&key, value) else { continue };
        if !is_name || follows_password && join(None, &[(key.clone(), value.clone())]).parse::<Config>().is_err() {
            return Err(Error::permanent("an option is not valid; if it is part of the password, escape that"));
        }
        follows_password = key == "password";
        known.push((key, value));
    }
    let config = join(address, &known).parse::<Config>().map_err(without_heading)?;
    // Only the rest of a password that ended too early has such characters.
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || ".-_:%".contains(c));
    if config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(name) if !is_name(name))) {
        return Err(Error::permanent("a host is not a valid name or address"));
    }
    Ok((config, certificates))
}

impl Certificates {
    /// Ignoring a certificate would leave the server unverified without a word.
    #[cfg(not(feature = "rustls"))]
    pub fn refuse_files(&self) -> Result<(), Error> {
        match (&self.root, &self.cert, &self.key) {
            (None, None, None) => Ok(()),
            _ => Err(Error::permanent("sslrootcert, sslcert and sslkey need the rustls feature")),
        }
    }

    /// Keeps what concerns certificates, and gives the value that tokio-postgres should see, if any.
    fn take(&mut self, key: &str, value: String) -> Option<String> {
        let value = if WORD_OPTIONS.contains(&key) { value.trim().to_lowercase() } else { value };
        match (key, &*value) {
            ("sslrootcert", _) => self.root = Some(value.into()),
            ("pgbouncer", "true" | "false") => self.is_pgbouncer = value == "true",
            ("sslcert", _) => self.cert = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            ("sslmode", "verify-ca" | "verify-full") => {
                self.verify = if value == "verify-ca" { Verify::Issuer } else { Verify::IssuerAndName };
                return Some("require".into());
            }
            ("sslmode", "allow") => return Some("prefer".into()),
            ("target_session_attrs", "primary") => return Some("read-write".into()),
            ("target_session_attrs", "standby") => return Some("read-only".into()),
            _ => return Some(value),
        }
        None
    }
}

/// Splits what follows the scheme into the part before the options, and the options.
fn split_url(rest: &str) -> Result<(&str, Options), Error> {
    // The credentials may hold a `?`. They end at the first `@`, unless that is in an option's value.
    let has_options =
        |start: &str| start.split_once('?').is_some_and(|(path, query)| path.contains('/') && query.contains('='));
    let hosts = rest.find('@').filter(|&at| !has_options(&rest[..at])).map_or(0, |at| at + 1);
    let (address, query) = rest.split_at(rest[hosts..].find('?').map_or(rest.len(), |mark| hosts + mark));
    if address[hosts..].contains('@') {
        return Err(Error::permanent("it has more than one @; write an @ in the user or the password as %40"));
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let options = query.trim_start_matches('?').split('&').filter(|option| !option.is_empty()).map(|option| {
        let (key, value) = option.split_once('=').ok_or_else(|| Error::permanent("an option has no ="))?;
        Ok((decode(key), decode(value)))
    });
    Ok((address, options.collect::<Result<_, Error>>()?))
}

/// Splits libpq's `key=value key='a value'` form.
fn split_keywords(mut text: &str) -> Result<Options, Error> {
    let mut options = Vec::new();
    while !text.is_empty() {
        let (key, rest) = text
            .split_once('=')
            .ok_or_else(|| Error::permanent("an option has no =; quote values that have spaces"))?;
        let (is_quoted, mut chars) = match rest.trim_start().strip_prefix('\'') {
            Some(quoted) => (true, quoted.chars()),
            None => (false, rest.trim_start().chars()),
        };
        let mut value = String::new();
        loop {
            match chars.next() {
                None if is_quoted => return Err(Error::permanent("a quote is not closed")),
                Some('\\') => value.extend(chars.next()),
                Some(c) if if is_quoted { c != '\'' } else { !c.is_whitespace() } => value.push(c),
                _ => break,
            }
        }
        options.push((key.to_owned(), value));
        text = chars.as_str().trim_start();
    }
    Ok(options)
}

/// Puts a connection string together again, in the form that it came in.
fn join(address: Option<&str>, options: &[(String, String)]) -> String {
    let encode = |value| percent_encoding::utf8_percent_encode(value, percent_encoding::NON_ALPHANUMERIC);
    let quote = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
    match address {
        Some(address) => {
            let query: Vec<_> = options.iter().map(|(key, value)| format!("{key}={}", encode(value))).collect();
            format!("postgres://{address}?{}", query.join("&"))
        }
        None => options.iter().map(|(key, value)| format!("{key}='{}' ", quote(value))).collect(),
    }
}

/// Leaves out "invalid connection string", which our own heading says.
fn without_heading(error: tokio_postgres::Error) -> Error {
    Error::permanent(std::error::Error::source(&error).unwrap_or(&error).to_string())
}

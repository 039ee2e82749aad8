//! The commands that administer a running gate. They connect with etcdctl's flags.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};
use gate::admin::{self, ForecastRequest, GrantRequest, RevokeRequest, Role, RolesRequest};
use serde_json::{Value, json};
use store::Span;
use store::etcd::proto::{
    AuthEnableRequest, AuthUserGrantRoleRequest, Call, Permission, PermissionType,
};
use store::etcd::{Client, Connection, Failure, Password};

use crate::client::{Format, Outcome};
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct Options {
    /// The gates
    #[arg(long, value_name = "URL,...", value_delimiter = ',', env = "ETCDCTL_ENDPOINTS")]
    #[arg(default_value = "127.0.0.1:2379")]
    endpoints: Vec<String>,
    /// A user with the role root
    #[arg(long, value_name = "NAME[:PASSWORD]", env = "ETCDCTL_USER", hide_env_values = true)]
    user: Option<String>,
    /// That user's password
    #[arg(long, env = "ETCDCTL_PASSWORD", hide_env_values = true, requires = "user")]
    password: Option<String>,
    /// The authorities that sign the gates' certificates
    #[arg(long, value_name = "FILE", env = "ETCDCTL_CACERT")]
    cacert: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE", env = "ETCDCTL_CERT")]
    cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", env = "ETCDCTL_KEY")]
    key: Option<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
pub(crate) struct Change {
    /// A role that `etcdctl role add` has made
    role: String,
    /// KV/Compact, Lease/LeaseLeases, Maintenance/Alarm, Maintenance/Defragment or
    /// Maintenance/Snapshot
    #[arg(value_name = "SERVICE/CALL", required_unless_present = "preset")]
    calls: Vec<String>,
    /// The keys and the calls that a program needs
    #[arg(long, value_name = "PROGRAM")]
    preset: Option<Preset>,
    /// That program's --etcd-prefix [default: /registry]
    #[arg(long, requires = "preset", value_parser = prefix)]
    prefix: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    KubeApiserver,
}

impl Change {
    pub(super) fn grant(&self) -> Result<Outcome> {
        self.apply(GrantRequest { role: self.role.clone(), rights: self.rights() })?;
        for call in self.calls.iter().filter(|call| admin::is_open(call)) {
            terminal::warning(format_args!("every user may call {call}, so that needs no grant"));
        }
        Ok(Outcome::Yes)
    }

    pub(super) fn revoke(&self) -> Result<Outcome> {
        self.apply(RevokeRequest { role: self.role.clone(), rights: self.rights() })?;
        Ok(Outcome::Yes)
    }

    fn rights(&self) -> Role {
        let prefix = self.prefix.as_deref().unwrap_or("/registry");
        let preset = self.preset.map(|Preset::KubeApiserver| Role::kube_apiserver(prefix));
        let mut rights = preset.unwrap_or_default();
        rights.calls.extend_from_slice(&self.calls);
        rights
    }

    /// Makes the change, and shows the role as it then is.
    fn apply(&self, request: impl Call) -> Result<()> {
        self.options.run(async |gate| {
            gate.call(request).await.map_err(|failure| {
                let role = terminal::shell_word(&self.role);
                if failure.says("role name not found") {
                    anyhow!("there is no role {role}; add it with `etcdctl role add {role}`")
                } else if failure.says("permission is not granted") {
                    anyhow!("the role {role} does not hold that; see `bulkhead store roles`")
                } else {
                    explained(failure)
                }
            })?;
            self.options.show_roles(gate, |name| name == self.role).await
        })
    }
}

impl Options {
    pub(super) fn list_roles(&self) -> Result<Outcome> {
        self.run(async |gate| self.show_roles(gate, |_| true).await).map(|()| Outcome::Yes)
    }

    pub(super) fn enable_authentication(&self, dry_run: bool) -> Result<Outcome> {
        let warnings = self.run(async |gates| {
            let mut warnings = Vec::new();
            // Each gate knows only its own clients.
            for (_, gate) in gates.members() {
                warnings.extend(gate.call(ForecastRequest {}).await.map_err(explained)?.warnings);
            }
            if !dry_run {
                enable(gates).await?;
            }
            Ok(warnings)
        })?;
        warnings.iter().for_each(terminal::warning);
        let verdict = match (dry_run, warnings.is_empty()) {
            (false, _) => "Authentication is on.",
            (true, true) => "Authentication would break no client seen in the last hour.",
            (true, false) => "Authentication would break the clients above. Nothing was changed.",
        };
        self.output.print(&json!({"changed": !dry_run, "warnings": warnings}), [verdict.into()]);
        Ok(if dry_run && !warnings.is_empty() { Outcome::No } else { Outcome::Yes })
    }

    async fn show_roles(&self, gate: &Client, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut roles = gate.call(RolesRequest {}).await.map_err(explained)?.roles;
        roles.retain(|name, _| wanted(name));
        let mut rows = vec![["ROLE", "MAY", "WHAT"].map(String::from)];
        let mut documents = Vec::new();
        for (name, Role { permissions, calls }) in roles {
            let keys = permissions.iter().map(|it| (verb(it), Span::new(&it.key, &it.range_end)));
            let mut rights = Vec::from_iter(keys.map(|(verb, span)| (verb, span.to_string())));
            rights.extend(calls.iter().map(|call| ("call", call.clone())));
            if rights.is_empty() {
                rights.push((if name == "root" { "do everything" } else { "-" }, String::new()));
            }
            rows.extend(rights.into_iter().map(|(may, what)| [name.clone(), may.into(), what]));
            let permissions = Vec::from_iter(permissions.iter().map(document));
            documents.push(json!({"name": name, "permissions": permissions, "calls": calls}));
        }
        self.output.print(&json!({"roles": documents}), terminal::table(rows));
        Ok(())
    }

    fn run<T>(&self, command: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let connection = self.connection()?;
        let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread.block_on(async { command(&Client::new(&connection)?).await })
    }

    fn connection(&self) -> Result<Connection> {
        let scheme = if self.cacert.is_some() { "https" } else { "http" };
        let url = |given: &String| match given.contains("://") {
            true => given.clone(),
            false => format!("{scheme}://{given}"),
        };
        let password = self.user.as_deref().map(|user| {
            let apart = self.password.as_deref().map(|password| (user, password));
            let login = apart.or(user.split_once(':'));
            let (user, password) = login.context("give --user NAME:PASSWORD, or --password")?;
            Ok::<_, Error>(Password { user: user.into(), password: password.into() })
        });
        Ok(Connection {
            endpoints: self.endpoints.iter().map(url).collect(),
            ca_file: self.cacert.clone(),
            cert_file: self.cert.clone(),
            key_file: self.key.clone(),
            password: password.transpose()?,
        })
    }
}

/// Like etcdctl, this gives the user root its role if need be.
async fn enable(gate: &Client) -> Result<()> {
    let root = AuthUserGrantRoleRequest { user: "root".into(), role: "root".into() };
    gate.call(root).await.map_err(|failure| match failure.says("user name not found") {
        true => anyhow!("there is no user root; add it with `etcdctl user add root`"),
        false => explained(failure),
    })?;
    gate.call(AuthEnableRequest {}).await.map(drop).map_err(explained)
}

fn explained(failure: Failure) -> Error {
    let says = |words| failure.says(words);
    match &failure {
        Failure::Unreachable(_) => anyhow!("cannot reach the gate: {failure}; check --endpoints"),
        Failure::Unknown(_) => {
            anyhow!("the gate gave no answer: {failure}; check what it now holds")
        }
        _ if says("unknown service") => {
            anyhow!("that endpoint is etcd itself; give --endpoints the gate's URL")
        }
        _ if says("permission denied") || says("user name is empty") => {
            anyhow!(
                "the gate refused ({failure}); give --user or --cert for a user with the role root"
            )
        }
        Failure::Refused(_) => anyhow!("the gate refused: {failure}"),
    }
}

fn verb(permission: &Permission) -> &'static str {
    match permission.perm_type() {
        PermissionType::Read => "read",
        PermissionType::Write => "write",
        PermissionType::ReadWrite => "readwrite",
    }
}

fn document(permission: &Permission) -> Value {
    let [key, end] =
        [&permission.key, &permission.range_end].map(|it| it.escape_ascii().to_string());
    json!({"type": verb(permission), "key": key, "rangeEnd": end})
}

/// kube-apiserver would resolve dots, and so use other keys than the role got.
fn prefix(text: &str) -> Result<String, &'static str> {
    let plain = !text.is_empty() && text.split('/').all(|segment| !matches!(segment, "." | ".."));
    plain.then(|| text.into()).ok_or("give a path without . or .., such as /registry")
}

//! Finding the engine's socket, as the `docker` command does.

use std::path::{Path, PathBuf};
use std::{fs, io};

use provebox_core::text::word;
use provebox_core::{Host, Unavailable};
use serde_json::Value;

/// The sockets to try, in order: the one that the user chose, or else the usual ones.
pub(crate) fn candidates(host: &Host) -> Result<Vec<PathBuf>, Unavailable> {
    if let Some(address) = host.var("DOCKER_HOST") {
        return Ok(vec![local(&address.to_string_lossy(), "DOCKER_HOST")?]);
    }
    if let Some((name, address)) = context(host)? {
        return Ok(vec![local(&address, &format!("the Docker context {}", word(name)))?]);
    }
    if cfg!(windows) {
        return Ok(vec!["//./pipe/docker_engine".into(), "//./pipe/podman-machine-default".into()]);
    }
    let runtime = |name| Some(Path::new(host.var("XDG_RUNTIME_DIR")?).join(name));
    let usual = [
        Some("/var/run/docker.sock".into()),
        runtime("docker.sock"),
        host.home.as_ref().map(|home| home.join(".docker/run/docker.sock")),
        runtime("podman/podman.sock"),
        Some("/run/podman/podman.sock".into()),
    ];
    Ok(usual.into_iter().flatten().filter(|path| path.is_absolute()).collect())
}

/// The first of `sockets` that takes a connection.
pub(crate) async fn first_open(sockets: &[PathBuf]) -> Result<&Path, Unavailable> {
    let mut denied = None;
    for socket in sockets {
        match knock(socket).await {
            Ok(()) => return Ok(socket),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                denied = denied.or(Some(socket));
            }
            Err(_) => {}
        }
    }
    Err(match denied {
        Some(socket) => Unavailable::new(
            format!("this user has no permission to use the engine at {}", word(socket)),
            "join the group that owns that socket, or run rootless Docker or Podman",
        ),
        None => {
            let tried: Vec<String> = sockets.iter().map(word).collect();
            Unavailable::new(
                format!("no engine listens at {}", tried.join(" or ")),
                "start Docker or Podman's socket, or name it in DOCKER_HOST",
            )
        }
    })
}

async fn knock(socket: &Path) -> io::Result<()> {
    #[cfg(unix)]
    let opened = tokio::net::UnixStream::connect(socket).await.map(drop);
    #[cfg(windows)]
    let opened = tokio::net::windows::named_pipe::ClientOptions::new().open(socket).map(drop);
    match opened {
        // A full queue, or ERROR_PIPE_BUSY: somebody is there.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        Err(error) if cfg!(windows) && error.raw_os_error() == Some(231) => Ok(()),
        result => result,
    }
}

/// The socket that `address` names. `source` is where the user wrote it.
fn local(address: &str, source: &str) -> Result<PathBuf, Unavailable> {
    let path = match address.split_once("://") {
        Some(("unix", path)) if path.starts_with('/') => path,
        Some(("npipe", path)) if path.starts_with("//./") => path,
        _ => {
            return Err(Unavailable::new(
                format!(
                    "{source} names {}, which is not a socket on this machine, and a remote engine \
                     would mount its own files in the place of yours",
                    word(address)
                ),
                "set DOCKER_HOST to a local engine, such as unix:///var/run/docker.sock",
            ));
        }
    };
    Ok(path.into())
}

/// The name and address of the current context, unless that is the default one.
fn context(host: &Host) -> Result<Option<(String, String)>, Unavailable> {
    let config = host.var("DOCKER_CONFIG").map(PathBuf::from);
    let config = config.or_else(|| Some(host.home.as_ref()?.join(".docker")));
    let json = |path: PathBuf| serde_json::from_slice::<Value>(&fs::read(path).ok()?).ok();
    let stored =
        || Some(json(config.as_ref()?.join("config.json"))?["currentContext"].as_str()?.into());
    let name = host.var("DOCKER_CONTEXT").map(|name| name.to_string_lossy().into_owned());
    let Some(name) = name.or_else(stored).filter(|name| !["", "default"].contains(&&**name)) else {
        return Ok(None);
    };
    let entries = config.and_then(|config| fs::read_dir(config.join("contexts/meta")).ok());
    let mut contexts = entries
        .into_iter()
        .flatten()
        .filter_map(|entry| json(entry.ok()?.path().join("meta.json")));
    let found = contexts.find(|context| context["Name"] == *name);
    match found.as_ref().and_then(|context| context["Endpoints"]["docker"]["Host"].as_str()) {
        Some(address) => Ok(Some((name, address.to_owned()))),
        None => Err(Unavailable::new(
            format!("the Docker context {} does not exist", word(name)),
            "choose another with `docker context use`, or set DOCKER_HOST",
        )),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn host(home: &Path, variables: &[(&str, &str)]) -> Host {
        let env = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        Host { home: Some(home.into()), env, ..Host::default() }
    }

    #[test]
    fn the_variable_comes_before_the_context_and_that_before_the_usual_places() {
        let home = tempfile::tempdir().unwrap();
        let found = |variables| candidates(&host(home.path(), variables));
        let usual = found(&[("XDG_RUNTIME_DIR", "/run/user/7")]).unwrap();
        assert_eq!(usual[..2], ["/var/run/docker.sock", "/run/user/7/docker.sock"].map(Path::new));
        assert!(usual.contains(&"/run/user/7/podman/podman.sock".into()));

        let meta = home.path().join(".docker/contexts/meta/0a");
        fs::create_dir_all(&meta).unwrap();
        let context = r#"{"Name": "mine", "Endpoints": {"docker": {"Host": "unix:///mine"}}}"#;
        fs::write(meta.join("meta.json"), context).unwrap();
        fs::write(home.path().join(".docker/config.json"), r#"{"currentContext": "mine"}"#)
            .unwrap();
        assert_eq!(found(&[]).unwrap(), [Path::new("/mine")]);
        assert_eq!(found(&[("DOCKER_HOST", "unix:///set")]).unwrap(), [Path::new("/set")]);
        assert_eq!(found(&[("DOCKER_CONTEXT", "default")]).unwrap()[0], usual[0]);
        assert!(found(&[("DOCKER_CONTEXT", "other")]).unwrap_err().cause.contains("other"));
    }

    #[test]
    fn only_a_local_socket_is_accepted() {
        let far = ["tcp://example.com:2375", "ssh://example.com", "npipe:////example.com/pipe/x"];
        for address in far.into_iter().chain(["unix://relative", "nonsense"]) {
            assert!(local(address, "it").unwrap_err().cause.contains(address));
        }
        assert_eq!(local("npipe:////./pipe/x", "it").unwrap(), Path::new("//./pipe/x"));
    }
}

use provebox_core::Sample;

use super::*;

fn on_host() -> Facts {
    Facts {
        shares_terminals: true,
        home: None,
        landlock_abi: 9,
        user: User { uid: 1000, gid: 100, groups: vec![27] },
        hostname: Some("desk".into()),
        image: Image { id: "sha256:0".into(), is_empty: true, ..Image::default() },
        system: ["/etc", "/usr"].map(PathBuf::from).into(),
        mounts: [("/usr/local".into(), FileKind::Directory)].into(),
        is_podman: false,
        is_rootless: false,
        drive_letters: false,
        memory: None,
        processes: None,
    }
}

fn in_image() -> Facts {
    let env = ["PATH=/image/bin", "TOOL_HOME=/image", "TMPDIR=/image"].map(String::from).into();
    let image =
        Image { id: "sha256:1".into(), is_empty: false, env, volumes: vec!["/data/".into()] };
    Facts { image, user: on_host().user, ..Facts::default() }
}

fn spec(rendering: &Rendering) -> serde_json::Value {
    let run =
        Particulars { stage: Path::new("/stage"), owner: 1000, streams: *b"nps", umask: 0o27 };
    let mut spec = serde_json::to_value(rendering.spec(&run).unwrap()).unwrap();
    spec.sort_all_objects();
    spec
}

// Staged paths are joined with the host's separator.
#[cfg(unix)]
#[test]
fn nested_rules_and_links_on_the_hosts_system() {
    let sample =
        Sample::linux().intricate().hide("/etc/shadow").read("/srv/data/").write("/dev/kvm");
    let sample =
        sample.link("/tmp/alias", "in").link("/srv/current", "data").link("/bin", "usr/bin");
    insta::assert_snapshot!(render(&sample.plan(), on_host()).unwrap());
}

#[test]
fn an_image_from_macos() {
    let sample = Sample::macos().network(Network::Open).link("/usr/local/alias", "/home/u/ws");
    insta::assert_snapshot!(render(&sample.plan(), in_image()).unwrap());
}

#[cfg(unix)]
#[test]
fn the_request_to_the_engine() {
    let rendering = render(&Sample::linux().plan(), on_host()).unwrap();
    insta::assert_snapshot!(format!("{:#}", spec(&rendering)));
}

#[test]
fn windows_paths_get_a_directory_for_their_drive() {
    let sample = Sample::linux().write(r"\\?\C:\Users\u\my project/").read(r"D:\/");
    let facts = || Facts { drive_letters: true, ..in_image() };
    let spec = spec(&render(&sample.plan(), facts()).unwrap());
    let mounts = spec["HostConfig"]["Mounts"].as_array().unwrap();
    for (source, target, read_only) in
        [(r"C:\Users\u\my project", "/c/Users/u/my project", false), (r"D:\", "/d", true)]
    {
        let mount = mounts.iter().find(|mount| mount["Target"] == target).expect(target);
        assert!(mount["Source"] == source && mount["ReadOnly"] == read_only, "{mount}");
    }
    for share in [r"\\server\share\x", r"\\?\UNC\server\share"] {
        let error = render(&Sample::linux().write(share).plan(), facts()).unwrap_err();
        assert!(error.to_string().contains("the share"), "{error}");
    }
}

#[test]
fn the_plans_variables_come_before_the_images() {
    let recipe = render(&Sample::linux().plan(), in_image()).unwrap().recipe;
    let env = recipe.environment().unwrap();
    let values = ["PATH", "TMPDIR", "TOOL_HOME"].map(|name| &env[OsStr::new(name)]);
    assert_eq!(values, ["/usr/bin:/bin", "/tmp", "/image"]);
}

#[test]
fn what_it_cannot_carry_is_refused_by_name() {
    let mut with_volume = in_image();
    with_volume.image.volumes.push("/home/u/ws/cache".into());
    for (sample, facts, words) in [
        (Sample::linux().read("/dev/kvm"), on_host(), "/dev/kvm"),
        (Sample::linux().write("/dev/"), on_host(), "/dev itself"),
        (Sample::linux().write("/"), on_host(), "make / writable"),
        (Sample::linux().hide("/proc/cpuinfo"), on_host(), "/proc/cpuinfo"),
        (Sample::linux(), with_volume, "a volume at /home/u/ws/cache"),
    ] {
        let error = render(&sample.plan(), facts).unwrap_err();
        assert!(matches!(&error, SpawnError::Unsupported(why) if why.contains(words)), "{error}");
    }
}

#[test]
fn a_guarded_link_is_not_mounted_since_that_would_show_its_target() {
    let plan = Sample::linux().protect("/home/u/ws/hooks@").plan();
    let mounts = render(&plan, on_host()).unwrap().layout.mounts;
    assert!(mounts.keys().any(|path| path.ends_with("ws")));
    assert!(!mounts.keys().any(|path| path.ends_with("hooks")));
}

/// The `HostConfig` that Podman is sent.
fn on_podman(sample: Sample, facts: Facts) -> Result<serde_json::Value, SpawnError> {
    let run = Particulars { stage: Path::new("/stage"), owner: 0, streams: *b"nnn", umask: 0 };
    let spec = render(&sample.plan(), Facts { is_podman: true, ..facts })?.spec(&run)?;
    Ok(serde_json::to_value(spec.host_config).unwrap())
}

#[test]
fn podman_gets_no_path_that_it_would_split() {
    for name in ["/srv/a,source=/etc", "/srv/a\"b", "/srv/a\nb", "/srv/a\r"] {
        let sample = Sample::linux().write(&format!("{name}/")).protect(&format!("{name}/kept"));
        let config = on_podman(sample, on_host()).unwrap();
        let binds = [format!("{name}:{name}:rw"), format!("{name}/kept:{name}/kept:ro")];
        assert_eq!(config["Binds"], serde_json::json!(binds));
        assert!(!config["Mounts"].to_string().contains("/srv/a"), "{config}");
    }
    let config = on_podman(Sample::linux().write("/srv/a:b/"), on_host()).unwrap();
    assert!(config["Mounts"].to_string().contains("/srv/a:b"), "{config}");

    let mut with_volume = in_image();
    with_volume.image.volumes.push("/data:rw".into());
    for (sample, facts, path) in [
        (Sample::linux().write("/srv/a,b:c/"), on_host(), "/srv/a,b:c"),
        (Sample::linux().write("/dev/a:b"), on_host(), "/dev/a:b"),
        (Sample::linux(), with_volume, "/data:rw"),
    ] {
        let error = on_podman(sample, facts).unwrap_err();
        assert!(matches!(&error, SpawnError::Unsupported(why) if why.contains(path)), "{error}");
    }
}

#[test]
fn podman_seals_volumes_and_for_the_real_root_proc() {
    for (uid, is_rootless, seals_proc) in [(0, false, true), (0, true, false), (1000, false, false)]
    {
        let facts = Facts { user: User { uid, ..User::default() }, is_rootless, ..in_image() };
        let config = on_podman(Sample::linux(), facts).unwrap();
        assert_eq!(config["Tmpfs"]["/data"], "ro");
        assert_eq!(config["SecurityOpt"].to_string().contains("proc-opts=ro,"), seals_proc);
    }
}

#[test]
fn podmans_temp_directories_cover_no_grant() {
    for sample in [Sample::linux().write("/var/"), Sample::linux().write("/var/tmp/")] {
        let config = on_podman(sample, on_host()).unwrap();
        let mut mounts = config["Mounts"].as_array().unwrap().iter();
        assert!(mounts.any(|it| it["Source"] == "/var/tmp" && it["ReadOnly"] == false), "{config}");
        assert!(config["Tmpfs"]["/var/tmp"].is_null() && config["Tmpfs"]["/run"] == "ro");
    }
}

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use runtime::Result;
use rustix::fs::lgetxattr;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType::{Char, Directory, Link, Regular, Symlink};
use tar::{Builder, EntryType, Header};
use testkit::need;
use testkit::registry::Layer;

use crate::bench::{Bench, MAX_LAYER_BYTES, assert_says, mount};

/// Entries of path, type, and text or link target. Paths are written as given, however odd.
fn archive(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for (path, kind, detail) in entries {
        let mut records = vec![("path", path.as_bytes())];
        records.extend(matches!(kind, Link | Symlink).then_some(("linkpath", detail.as_bytes())));
        builder.append_pax_extensions(records).unwrap();
        let data = if *kind == Regular { detail } else { "" };
        builder.append_data(&mut header(*kind, 0o755, data.len()), "x", data.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}

/// Switches to busybox with these layers on top.
async fn stack(bench: &mut Bench, layers: &[Layer]) -> Result<()> {
    let mut image = bench.busybox.clone();
    image.layers.extend_from_slice(layers);
    bench.switch_to(&image).await
}

#[tokio::test]
async fn whiteouts_and_opaque_folders_hide_lower_files_alone() {
    let mut bench = need!(Bench::start().await);
    let lower = Layer::files(&[("a/gone", ""), ("a/kept", ""), ("b/old", ""), ("c/old", "")]);
    let upper = Layer::plain(&archive(&[
        ("a/.wh.gone", Regular, ""),
        ("b/new", Regular, ""),
        ("b/.wh..wh..opq", Regular, ""),
        (".wh.c", Regular, ""),
        ("c", Directory, ""),
        ("c/new", Link, "b/new"),
    ]));
    stack(&mut bench, &[lower.clone(), upper.clone()]).await.unwrap();
    assert_eq!(bench.output("echo a/* b/* c/*").await, "a/kept b/new c/new\n");
    stack(&mut bench, &[lower.clone(), upper, lower]).await.unwrap();
    assert_eq!(bench.output("echo a/*").await, "a/gone a/kept\n");
}

#[tokio::test]
async fn zstd_layers_may_have_several_frames() {
    let mut bench = need!(Bench::start().await);
    let archive = archive(&[("note", Regular, "squeezed")]);
    let frame = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
    let frames = [frame(&archive[..700]), skippable, frame(&archive[700..])].concat();
    stack(&mut bench, &[Layer::encoded(&archive, "+zstd", frames)]).await.unwrap();
    assert_eq!(bench.output("cat /note").await, "squeezed");
}

#[tokio::test]
async fn an_image_may_have_hundreds_of_layers() {
    let mut bench = need!(Bench::start().await);
    let layers: Vec<_> = (0..120).map(|n| Layer::files(&[(&format!("many/{n}"), "")])).collect();
    stack(&mut bench, &layers).await.unwrap();
    assert_eq!(bench.output("ls /many | wc -l").await, "120\n");
}

#[tokio::test]
async fn nothing_in_an_archive_reaches_outside_its_layer() {
    let mut bench = need!(Bench::start().await);
    let folder = bench.scratch.path().join("outside");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("file"), "intact").unwrap();
    let outside = folder.to_str().unwrap();
    let (file, up) = (&*format!("{outside}/file"), "../../../outside");
    let refused: [&[_]; 6] = [
        &[("../../../outside/file", Regular, "changed")],
        &[("link", Symlink, outside), ("link/file", Regular, "changed")],
        &[("link", Symlink, up), ("link/.wh.other", Regular, "")],
        &[("hard", Link, file)],
        &[("link", Symlink, outside), ("hard", Link, "link/file")],
        &[(".wh...", Regular, "")],
    ];
    for entries in refused {
        assert!(
            stack(&mut bench, &[Layer::plain(&archive(entries))]).await.is_err(),
            "{entries:?}"
        );
    }
    let confined = archive(&[
        (file, Regular, "inside"),
        ("link", Symlink, file),
        ("link", Regular, "replaced"),
        ("folder", Symlink, outside),
        ("folder/more", Regular, "followed"),
        ("device", Char, ""),
    ]);
    stack(&mut bench, &[Layer::plain(&confined)]).await.unwrap();
    let script = format!("cat '{file}' /link /folder/more; ls /device 2>&-");
    assert_eq!(bench.output(&script).await, "insidereplacedfollowed");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(file).unwrap(), "intact");
    assert_eq!(fs::metadata(file).unwrap().nlink(), 1);
}

#[tokio::test]
async fn user_names_are_not_looked_up_outside_the_image() {
    let mut bench = need!(Bench::start().await);
    let outside = bench.scratch.path().join("passwd");
    fs::write(&outside, "root:x:0:0::/leaked:/bin/sh\n").unwrap();
    let link = archive(&[("etc/passwd", Symlink, outside.to_str().unwrap())]);
    assert_eq!(bench.output("echo $HOME").await, "/root\n");
    stack(&mut bench, &[Layer::plain(&link)]).await.unwrap();
    assert_eq!(bench.output("echo $HOME").await, "/\n");
}

#[tokio::test]
async fn an_endless_header_is_refused() {
    let mut bench = need!(Bench::start().await);
    let layer = Layer::plain(&archive(&[(&"a".repeat(2 << 20), Regular, "")]));
    assert_says(&stack(&mut bench, &[layer]).await.unwrap_err().to_string(), "larger than 1 MiB");
}

#[tokio::test]
async fn a_sparse_file_in_pax_form_is_refused_rather_than_garbled() {
    let mut bench = need!(Bench::start().await);
    let mut builder = Builder::new(Vec::new());
    let records = [("GNU.sparse.major", &b"1"[..]), ("GNU.sparse.name", b"file")];
    builder.append_pax_extensions(records).unwrap();
    let mut header = header(Regular, 0o644, 6);
    builder.append_data(&mut header, "GNUSparseFile.0/file", &b"1\n9\n0\n"[..]).unwrap();
    let layer = Layer::plain(&builder.into_inner().unwrap());
    assert_says(&stack(&mut bench, &[layer]).await.unwrap_err().to_string(), "sparse file");
}

#[tokio::test]
async fn owners_modes_and_capabilities_are_kept_but_overlay_attributes_are_not() {
    let mut bench = need!(Bench::start().await);
    let capability = [0x0200_0001_u32, 1 << 10, 0, 0, 0].map(u32::to_le_bytes).concat();
    let attributes = [
        ("SCHILY.xattr.security.capability", capability.as_slice()),
        ("SCHILY.xattr.trusted.overlay.redirect", b"/etc/passwd"),
        ("SCHILY.xattr.user.overlay.opaque", b"y"),
    ];
    let mut builder = Builder::new(Vec::new());
    builder.append_pax_extensions(attributes).unwrap();
    let mut header = header(Regular, 0o4750, 0);
    header.set_uid(12);
    header.set_gid(34);
    header.set_mtime(5678);
    builder.append_data(&mut header, "tool", &[][..]).unwrap();
    let layer = Layer::gzip(&builder.into_inner().unwrap());
    let tool = bench.data().join("layers").join(&layer.diff_id["sha256:".len()..]).join("tool");
    stack(&mut bench, &[layer]).await.unwrap();

    assert_eq!(bench.output("stat -c '%u %g %a %Y' /tool").await, "12 34 4750 5678\n");
    let has =
        |(key, _): (&str, _)| lgetxattr(&tool, &key["SCHILY.xattr.".len()..], &mut [0; 64]).is_ok();
    assert_eq!(attributes.map(has), [true, false, false]);
}

#[tokio::test]
async fn a_link_in_place_of_dev_leads_nowhere() {
    let mut bench = need!(Bench::start().await);
    let folder = bench.scratch.path().join("outside");
    fs::create_dir(&folder).unwrap();
    let outside = folder.to_str().unwrap();
    let layer = archive(&[(outside, Directory, ""), ("dev", Symlink, outside)]);
    stack(&mut bench, &[Layer::plain(&layer)]).await.unwrap();

    let output = bench.output("ls -A /dev | grep -c '^[.]'; echo fine >/dev/stdout").await;
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    assert_eq!(output, "0\nfine\n");
}

#[tokio::test]
async fn a_volume_cannot_take_the_place_of_the_root_or_of_dev() {
    let mut bench = need!(Bench::start().await);
    let [outside, volume] = ["outside", "volume"].map(|name| bench.scratch.path().join(name));
    fs::create_dir(&outside).unwrap();
    fs::create_dir(&volume).unwrap();
    symlink(&outside, volume.join("dev")).unwrap();
    let links = archive(&[("top", Symlink, "/"), ("devices", Symlink, "/dev")]);
    stack(&mut bench, &[Layer::plain(&links)]).await.unwrap();
    let at = |path: &str| vec![mount(&volume, path)];

    for path in ["/top", "/devices", "/dev"] {
        let refusal = bench.refusal(|spec| spec.mounts = at(path)).await;
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
        assert_says(&refusal, "leads to / or /dev");
    }
    for path in ["/top/data", "/dev/shm"] {
        let output = bench.output_with(&format!("ls {path}"), |s| s.mounts = at(path)).await;
        assert_eq!(output, "dev\n");
    }
}

#[tokio::test]
async fn folders_keep_their_times_when_files_follow() {
    let mut bench = need!(Bench::start().await);
    let entries = [("a", Directory, ""), ("a/b", Directory, ""), ("a/b/c", Regular, "")];
    let last = [("a/d", Link, "a/b/c"), ("a/.wh.e", Regular, "")];
    stack(&mut bench, &[Layer::plain(&archive(&[&entries[..], &last].concat()))]).await.unwrap();
    assert_eq!(bench.output("stat -c %Y /a /a/b").await, "0\n0\n");
}

#[tokio::test]
async fn a_refused_layer_is_cleared_away_however_deep_it_is() {
    let mut bench = need!(Bench::start().await);
    // Links get past the limit on the length of a path.
    let descent = "d/".repeat(1500);
    let targets: Vec<_> = (0..8).map(|n| format!("{n}/{descent}")).collect();
    let names: Vec<_> = (1..=8).map(|n| n.to_string()).collect();
    let mut entries = Vec::new();
    for (target, name) in targets.iter().zip(&names) {
        entries.extend([(&**target, Directory, ""), (name, Symlink, target)]);
    }
    entries.push(("..", Regular, ""));
    let refusal = stack(&mut bench, &[Layer::plain(&archive(&entries))]).await.unwrap_err();
    assert_says(&refusal.to_string(), "may not use ..");
    assert_eq!(fs::read_dir(bench.data().join("incoming")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_layer_that_would_take_too_much_is_refused_before_it_does() {
    let mut bench = need!(Bench::start().await);
    let most = MAX_LAYER_BYTES as usize;
    // The contents never come, so only the header can have been the reason.
    let mut large = header(Regular, 0o644, most);
    large.set_path("large").unwrap();
    large.set_cksum();
    // The folders that a path implies count too, and so does what came before.
    let deep = archive(&[("a", Directory, ""), (&"d/".repeat(most / 4096), Directory, "")]);
    let long = Layer::encoded(&[], "", vec![0; most + 1]);
    for layer in [Layer::plain(large.as_bytes()), Layer::plain(&deep), long.clone()] {
        let refusal = stack(&mut bench, &[layer]).await.unwrap_err().to_string();
        assert_says(&refusal, "bytes that this node allows a layer");
    }
    assert_eq!(bench.registry.downloads(&long.blob.digest), 0);
    assert_eq!(fs::read_dir(bench.data().join("incoming")).unwrap().count(), 0);
}

use std::fs;

use futures::future::join_all;
use runtime::{Credentials, Error, Runtime, registry_and_repository};
use serde_json::{Value, json};
use testkit::need;
use testkit::registry::{Access, Blob, Image, Layer, PASSWORD, Registry, USERNAME, digest};

use crate::bench::{Bench, assert_says};

fn image(text: &str) -> Image {
    Image::new(vec![Layer::files(&[("note", text)])])
}

fn login(password: &str) -> Credentials {
    Credentials { username: USERNAME.into(), password: password.into() }
}

#[test]
fn references_get_their_defaults_and_odd_ones_are_refused() {
    for (reference, name) in [
        ("busybox", "docker.io/library/busybox"),
        ("index.docker.io/team/app:1.2", "docker.io/team/app"),
        ("localhost/app", "localhost/app"),
        ("r.test/a.b_c__d---e", "r.test/a.b_c__d---e"),
        (&format!("[::1]:5000/a/b:c@{}", digest(b"")), "[::1]:5000/a/b"),
    ] {
        assert_eq!(registry_and_repository(reference).unwrap(), name);
    }
    let odd =
        ["", "App", "a/../b", "a:", "a:b?c", "a@sha256:../x", "a b", "http://r/a", "r:99999/a"];
    for odd in odd.into_iter().chain(["a___b", "a._b", "a-.b", "a..b", "aBc"]) {
        let parsed = registry_and_repository(odd);
        assert!(matches!(parsed, Err(Error::InvalidReference { .. })), "{odd}");
    }
}

#[tokio::test]
async fn a_private_image_goes_only_to_accepted_credentials() {
    let mut bench = need!(Bench::start().await);
    let (right, wrong) = (login(PASSWORD), login("guess"));
    for access in [Access::Basic, Access::Token] {
        let registry = Registry::start(access);
        let reference = registry.push("team/private", &image("private"));
        let pulled = bench.pull(&reference, Some(&right)).await.unwrap();
        let (by_digest, by_tag) =
            (&pulled.pinned_reference, registry.push("team/private:2", &image("private")));
        let names = [&reference, by_digest, &by_tag];
        for (reference, login) in
            names.into_iter().flat_map(|name| [(name, None), (name, Some(&wrong))])
        {
            let refused = bench.pull(reference, login).await;
            assert!(matches!(refused, Err(Error::PullDenied { .. })), "{refused:?}");
            assert_eq!(bench.engine().image(reference, login).await.unwrap(), None);
        }
        for name in [&reference, by_digest] {
            assert_eq!(
                bench.engine().image(name, Some(&right)).await.unwrap().as_ref(),
                Some(&pulled)
            );
        }
        bench.restart().await;
        assert_eq!(bench.engine().image(&reference, None).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_public_image_is_cached_for_everyone() {
    let mut bench = need!(Bench::start().await);
    let registry = Registry::start(Access::AnonymousToken);
    let (image, reference) = (image("public"), registry.push("public", &image("public")));
    assert_eq!(bench.engine().image(&reference, None).await.unwrap(), None);
    let pulled = bench.pull(&reference, None).await.unwrap();
    assert_eq!(pulled.id.0, image.configuration().digest);
    assert_eq!(bench.pull(&pulled.pinned_reference, None).await.unwrap(), pulled);
    drop(registry);
    bench.restart().await;
    assert_eq!(bench.engine().image(&reference, None).await.unwrap(), Some(pulled));
}

#[tokio::test]
async fn naming_a_cached_private_layer_does_not_yield_it() {
    let mut bench = need!(Bench::start().await);
    let (registry, private) = (Registry::start(Access::Basic), image("private"));
    let reference = registry.push("private", &private);
    bench.pull(&reference, Some(&login(PASSWORD))).await.unwrap();
    bench.registry.substitute(&private.layers[0].blob.digest, "not the layer");
    assert_says(&bench.switch_to(&private).await.unwrap_err().to_string(), "does not match");
    bench.registry.restore(&private.layers[0].blob.digest);
    bench.switch_to(&private).await.unwrap();
}

#[tokio::test]
async fn an_index_yields_this_platforms_image() {
    let bench = need!(Bench::start().await);
    let (own, foreign) = (image("own"), Image { architecture: "mips".into(), ..image("foreign") });
    let pull = async |reference: String| bench.pull(&reference, None).await;
    let chosen = pull(bench.registry.push_index("both", &[&foreign, &own])).await.unwrap();
    assert_eq!(chosen.id.0, own.configuration().digest);
    for (reference, reason) in [
        (bench.registry.push_index("none", &[&foreign]), "no build for linux/"),
        (bench.registry.push("single", &foreign), "it is for linux/mips"),
        (format!("{}/absent", bench.registry.address()), "404"),
    ] {
        assert_says(&pull(reference).await.unwrap_err().to_string(), reason);
    }
}

fn index(entries: Value) -> Blob {
    let document = json!({"schemaVersion": 2, "manifests": entries});
    Blob::json("application/vnd.oci.image.index.v1+json", &document)
}

fn entry(manifest: &Blob, architecture: &str) -> Value {
    let mut entry = manifest.descriptor();
    entry["platform"] = json!({"os": "linux", "architecture": architecture});
    entry
}

#[tokio::test]
async fn an_index_may_nest_name_no_platform_and_list_what_is_unknown() {
    let bench = need!(Bench::start().await);
    let (own, other, registry) = (image("own"), image("other"), &bench.registry);
    registry.push("app:own", &own);
    registry.push("app:other", &other);
    let (fitting, absent) = (entry(&own.manifest(), &own.architecture), index(json!([])));
    let [foreign, inner] = [entry(&other.manifest(), "mips"), fitting.clone()].map(|only| {
        let nested = index(json!([only]));
        registry.push_manifest("app:nested", &nested, &[]);
        nested.descriptor()
    });
    let [mut new_kind, mut new_digest] = [(); 2].map(|()| entry(&absent, &own.architecture));
    new_kind["mediaType"] = "application/vnd.example.future+json".into();
    new_digest["digest"] = digest(b"").replace("sha256", "blake3").into();

    for entries in [
        json!([own.manifest().descriptor()]),
        json!([other.manifest().descriptor(), fitting]),
        json!([foreign, inner]),
        json!([new_kind, new_digest, fitting]),
    ] {
        let reference = registry.push_manifest("app", &index(entries.clone()), &[]);
        let pulled = bench.pull(&reference, None).await.map(|image| image.id.0);
        assert_eq!(pulled.ok(), Some(own.configuration().digest), "{entries}");
    }
}

#[tokio::test]
async fn a_manifest_that_is_not_a_sound_images_is_refused_with_the_reason() {
    let bench = need!(Bench::start().await);
    let image = image("sound");
    bench.registry.push("app", &image);
    let read = |blob: Blob| serde_json::from_slice::<Value>(&blob.bytes).unwrap();
    let mut configuration = read(image.configuration());
    configuration["rootfs"]["type"] = "blocks".into();
    let blocks = [Blob::json(&image.configuration().media_type, &configuration)];
    for (pointer, value, reason) in [
        ("/config/mediaType", json!("application/vnd.cncf.helm.config.v1+json"), "no container"),
        ("/config", blocks[0].descriptor(), "the type \"blocks\""),
        ("/layers/0/size", json!(1 << 20), "shorter than its manifest says"),
    ] {
        let mut manifest = read(image.manifest());
        *manifest.pointer_mut(pointer).unwrap() = value;
        let manifest = Blob::json(&image.manifest().media_type, &manifest);
        let reference = bench.registry.push_manifest("app", &manifest, &blocks);
        assert_says(&bench.pull(&reference, None).await.unwrap_err().to_string(), reason);
    }
}

#[tokio::test]
async fn a_challenge_for_a_token_is_found_after_another_in_its_header() {
    let bench = need!(Bench::start().await);
    let registry = Registry::start(Access::AnonymousToken);
    registry.also_offer(r#"Basic realm="not \"Bearer\", though", charset=UTF-8"#);
    bench.pull(&registry.push("app", &image("any")), None).await.unwrap();
}

#[tokio::test]
async fn a_registry_that_is_redirected_to_is_asked_for_a_token_but_never_with_the_login() {
    let bench = need!(Bench::start().await);
    for (access, is_served) in [(Access::AnonymousToken, true), (Access::Token, false)] {
        let (front, back) = (Registry::start(Access::Basic), Registry::start(access));
        let image = image(&format!("{access:?}"));
        back.push("mirrored/app", &image);
        let blobs = [image.configuration(), image.layers[0].blob.clone()];
        let blobs = blobs.map(|blob| format!("blobs/{}", blob.digest));
        for path in blobs.into_iter().chain(["manifests/latest".to_owned()]) {
            let location = format!("http://{}/v2/mirrored/app/{path}", back.address());
            front.redirect(&format!("/v2/app/{path}"), &location);
        }
        let pulled = bench.pull(&format!("{}/app", front.address()), Some(&login(PASSWORD))).await;
        assert_eq!(pulled.is_ok(), is_served, "{pulled:?}");
        assert_eq!(back.saw_credentials(), is_served);
    }
}

#[tokio::test]
async fn content_that_fails_its_digest_is_never_used() {
    let mut bench = need!(Bench::start().await);
    let (mut genuine, forged) = (image("genuine"), image("forged"));
    let reference = bench.registry.push_index("app", &[&genuine]);
    let parts =
        |image: &Image| [image.manifest(), image.configuration(), image.layers[0].blob.clone()];
    for (part, forgery) in parts(&genuine).iter().zip(parts(&forged)) {
        bench.registry.substitute(&part.digest, forgery.bytes);
        let error = bench.pull(&reference, None).await.unwrap_err();
        assert_says(&error.to_string(), &format!("does not match its digest {}", part.digest));
        assert_eq!(bench.engine().image(&reference, None).await.unwrap(), None);
        bench.registry.restore(&part.digest);
    }
    genuine.layers[0].diff_id = digest(b"something else");
    assert_says(&bench.switch_to(&genuine).await.unwrap_err().to_string(), "does not match");
    let count = |name| fs::read_dir(bench.data().join(name)).unwrap().count();
    assert_eq!((count("layers"), count("incoming")), (1, 0));
    bench.pull(&reference, None).await.unwrap();
}

#[tokio::test]
async fn concurrent_pulls_download_a_layer_once() {
    let bench = need!(Bench::start().await);
    let image = image("popular");
    let reference = bench.registry.push("popular", &image);
    let pulls = join_all((0..6).map(|_| bench.pull(&reference, None))).await;
    assert!(pulls.iter().all(Result::is_ok), "{pulls:?}");
    assert_eq!(bench.registry.downloads(&image.layers[0].blob.digest), 1);
}

#[tokio::test]
async fn credentials_follow_redirects_within_the_registry_and_no_further() {
    let bench = need!(Bench::start().await);
    for access in [Access::Basic, Access::Token] {
        let (registry, storage) = (Registry::start(access), Registry::start(Access::Open));
        let image = image(&format!("{access:?}"));
        let reference = registry.push("app", &image);
        storage.push("app", &image);
        let blob = format!("/v2/app/blobs/{}", image.layers[0].blob.digest);
        registry.redirect(&blob, "moved");
        registry.redirect("/v2/app/blobs/moved", &format!("http://{}/first", storage.address()));
        storage.redirect("/first", &blob);

        bench.pull(&reference, Some(&login(PASSWORD))).await.unwrap();
        assert_eq!(storage.downloads(&image.layers[0].blob.digest), 1);
        assert!(registry.saw_credentials() && !storage.saw_credentials());
    }
}

#[tokio::test]
async fn redirects_without_end_fail_the_pull() {
    let mut bench = need!(Bench::start().await);
    bench.registry.redirect("/v2/other/manifests/latest", "latest");
    assert_says(&bench.switch_to(&image("any")).await.unwrap_err().to_string(), "without end");
}

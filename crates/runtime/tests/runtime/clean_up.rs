use std::fs;
use std::time::{Duration, SystemTime};

use runtime::{ImageId, PullProgress, Runtime};
use testkit::need;
use testkit::registry::{Image, Layer};
use tokio::net::TcpListener;

use crate::bench::{Bench, patiently};

const HOUR: Duration = Duration::from_secs(3600);
const ALL: u64 = u64::MAX;

fn layer(name: &str) -> Layer {
    Layer::files(&[(name, &name.repeat(20_000))])
}

fn count(bench: &Bench, folder: &str) -> usize {
    fs::read_dir(bench.data().join(folder)).unwrap().count()
}

/// Pulls an image that was last used so many hours ago.
async fn cache(bench: &Bench, name: &str, layers: &[&str], hours: u32) -> String {
    let reference =
        bench.registry.push(name, &Image::new(layers.iter().map(|name| layer(name)).collect()));
    last_used(bench, &bench.pull(&reference, None).await.unwrap().id, hours);
    reference
}

fn last_used(bench: &Bench, ImageId(id): &ImageId, hours_ago: u32) {
    let record = bench.data().join("images").join(id.trim_start_matches("sha256:"));
    fs::File::open(record).unwrap().set_modified(SystemTime::now() - HOUR * hours_ago).unwrap();
}

#[tokio::test]
async fn the_longest_unused_go_first_and_shared_layers_stay() {
    let bench = need!(Bench::start().await);
    let remove = async |age, bytes| bench.engine().remove_unused_images(age, bytes).await.unwrap();
    let is_cached = async |name: &str| bench.engine().image(name, None).await.unwrap().is_some();
    let middle = cache(&bench, "middle", &["base", "middle"], 3).await;
    let oldest = cache(&bench, "oldest", &["base", "oldest"], 5).await;
    let used = cache(&bench, "used", &["used"], 9).await;
    assert!(is_cached(&used).await);

    assert_eq!((remove(6 * HOUR, ALL).await, remove(HOUR, 0).await), (0, 0));
    assert!((120_000..160_000).contains(&remove(HOUR, 1).await));
    assert_eq!((is_cached(&oldest).await, count(&bench, "layers")), (false, 4));
    assert!(remove(HOUR, ALL).await >= 200_000);
    assert_eq!((is_cached(&middle).await, is_cached(&used).await), (false, true));

    remove(Duration::ZERO, ALL).await;
    let folders = ["images", "layers", "references", "receipts", "incoming"];
    assert_eq!(folders.map(|folder| count(&bench, folder)), [0; 5]);
    bench.pull(&oldest, None).await.unwrap();
    assert!(is_cached(&oldest).await);
}

#[tokio::test]
async fn the_image_of_a_container_stays_until_that_is_removed() {
    let mut bench = need!(Bench::start().await);
    let container = bench.idle(|_| {}).await;
    bench.restart().await;
    let remove = async || bench.engine().remove_unused_images(Duration::ZERO, ALL).await.unwrap();
    assert_eq!(remove().await, 0);
    assert_eq!(bench.ask(&container, "echo whole").await, "whole\n");
    bench.engine().stop_container(&container.id, Duration::ZERO).await.unwrap();
    assert_eq!(remove().await, 0);
    last_used(&bench, &bench.image, 2);
    bench.engine().remove_container(&container.id).await.unwrap();
    assert_eq!(bench.engine().remove_unused_images(HOUR, ALL).await.unwrap(), 0);
    assert!(remove().await > 0);
    assert!(bench.refusal(|_| {}).await.contains("does not exist"));
}

#[tokio::test]
async fn a_pull_keeps_its_layers_and_tells_its_progress_until_it_is_given_up() {
    let bench = need!(Bench::start().await);
    let remove = async || bench.engine().remove_unused_images(Duration::ZERO, ALL).await.unwrap();
    cache(&bench, "old", &["base"], 1).await;
    let (base, slow) = (layer("base"), layer("slow"));
    let sizes = [&base, &slow].map(|layer| layer.blob.bytes.len() as u64);
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let path = format!("/v2/new/blobs/{}", slow.blob.digest);
    bench.registry.redirect(&path, &format!("http://{}/", silent.local_addr().unwrap()));
    let (reference, progress) =
        (bench.registry.push("new", &Image::new(vec![base, slow])), PullProgress::default());
    assert_eq!(progress.bytes(), None);

    let meanwhile = async {
        let _waiting = patiently(silent.accept()).await.unwrap();
        assert_eq!(progress.bytes(), Some((sizes[0], sizes[0] + sizes[1])));
        remove().await;
        assert_eq!((count(&bench, "images"), count(&bench, "layers")), (0, 1));
    };
    tokio::select! {
        () = meanwhile => {}
        pulled = bench.engine().pull_image(&reference, None, &progress) => panic!("{pulled:?}"),
    }
    assert!(remove().await > 0);
    assert_eq!(count(&bench, "layers"), 0);
}

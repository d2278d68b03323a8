//! Reading images.

use agentws_proto::tool::Output;
use image::{GenericImageView, GrayImage, ImageFormat, Luma};
use serde_json::json;

use crate::harness::{Agent, assert_has, request};

async fn read_image(agent: &Agent, path: &str) -> (String, Vec<u8>, String) {
    match agent.send(request("read_file", json!({"file_path": path}))).await {
        Ok(Output::Image { mime_type, data, caption }) => (mime_type, data, caption),
        other => panic!("expected an image, got {other:?}"),
    }
}

#[tokio::test]
async fn an_image_comes_back_in_a_size_and_format_that_models_accept() {
    let agent = Agent::start().await;
    let halves = |width: u32| GrayImage::from_fn(width, 40, |x, _| Luma([if x < width / 2 { 0 } else { 255 }]));
    halves(40).save_with_format(agent.path("small"), ImageFormat::Png).unwrap();
    let (mime_type, data, caption) = read_image(&agent, "small").await;
    assert_eq!((mime_type.as_str(), data), ("image/png", agent.get("small")));
    assert_has(caption, "40x40");

    for (name, width, sent_as, size) in [
        ("wide.png", 4000, "image/png", (2000, 20)),
        ("wide.jpg", 4000, "image/jpeg", (2000, 20)),
        ("old.bmp", 40, "image/png", (40, 40)),
    ] {
        halves(width).save(agent.path(name)).unwrap();
        let (mime_type, data, _) = read_image(&agent, name).await;
        let shown = image::load_from_memory(&data).unwrap();
        assert_eq!((mime_type.as_str(), shown.dimensions()), (sent_as, size));
        assert!(shown.get_pixel(5, 5)[0] < 20 && shown.get_pixel(size.0 - 5, 5)[0] > 235);
    }
}

#[tokio::test]
async fn what_cannot_be_decoded_within_the_limit_is_described() {
    let agent = Agent::start().await;
    GrayImage::new(40, 40).save(agent.path("whole.png")).unwrap();
    agent.put("broken.png", &agent.get("whole.png")[..45]);
    assert_has(agent.read("broken.png").await, "[Binary file (PNG image), 45 bytes.");

    GrayImage::new(4, 4).save(agent.path("vast.bmp")).unwrap();
    let mut vast = agent.get("vast.bmp");
    vast[18..26].copy_from_slice(&[30_000_u32.to_le_bytes(); 2].concat());
    agent.put("vast.bmp", vast);
    assert_has(agent.read("vast.bmp").await, "limit");
    assert!(agent.peak_memory_bytes() < 200 << 20);

    agent.put("cars.txt", "BMW\n");
    assert!(agent.read("cars.txt").await.starts_with("1: BMW\n"));
}

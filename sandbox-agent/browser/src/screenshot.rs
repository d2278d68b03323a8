//! Pictures of a page that a model's API will accept.

use agentws_proto::tool::MAX_IMAGE_BYTES;
use agentws_sandbox_core::prelude::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::action::Locator;
use crate::visit::Visit;
use crate::{shorten, text};

/// APIs refuse a side of over 8,000 pixels.
const MAX_SIDE: f64 = 7800.0;
/// Format and scale, tried in turn until the image is small enough.
const ENCODINGS: &[(&str, f64)] = &[("png", 1.0), ("jpeg", 1.0), ("jpeg", 0.5), ("jpeg", 0.2)];
const JPEG_QUALITY: u8 = 70;

pub(crate) enum Area {
    Viewport,
    /// From this many pixels down.
    Page(u32),
    Element(Locator),
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

impl Visit<'_> {
    pub(crate) async fn screenshot(&self, subject: Area) -> Outcome {
        self.unstick().await;
        let element = match &subject {
            Area::Element(locator) => {
                let found = self.step(locator, "reveal", Value::Null).await?;
                self.settle().await?;
                Some((self.point_of(&found, false).await?, found.facts))
            }
            _ => None,
        };
        let metrics = self.tell("Page.getLayoutMetrics", json!({})).await?;
        let seen = &metrics["cssVisualViewport"];
        let whole = &metrics["cssContentSize"];
        let left = number(&seen["pageX"]);
        let top = number(&seen["pageY"]);
        let seen_width = number(&seen["clientWidth"]);
        let seen_height = number(&seen["clientHeight"]);
        let (x, y, width, height) = match (&subject, element) {
            (_, Some(((x, y), size))) => (left + x, top + y, number(&size["width"]), number(&size["height"])),
            (&Area::Page(offset), _) => {
                (0.0, offset.into(), number(&whole["width"]), number(&whole["height"]) - f64::from(offset))
            }
            _ => (left, top, seen_width, seen_height),
        };
        if height <= 0.0 {
            bail!("The page is only {} pixels high. Lower `offset`.", whole["height"]);
        }
        let mut caption = shorten(&self.url(), 300);
        if height > MAX_SIDE {
            let rest = height - MAX_SIDE;
            let next = y + MAX_SIDE;
            caption += &format!("\n{rest:.0} more pixels lie below: ask for full_page with offset={next:.0}.");
        }
        if width > MAX_SIDE {
            caption += &format!("\n{:.0} pixels are cut off on the right.", width - MAX_SIDE);
        }
        let width = width.clamp(1.0, MAX_SIDE);
        let height = height.clamp(1.0, MAX_SIDE);
        let is_in_view = x >= left && y >= top && x + width <= left + seen_width && y + height <= top + seen_height;
        for (format, scale) in ENCODINGS {
            let params = json!({
                "format": format,
                "quality": JPEG_QUALITY,
                "clip": {"x": x, "y": y, "width": width, "height": height, "scale": scale},
                "captureBeyondViewport": !is_in_view,
            });
            let taken = self.tell("Page.captureScreenshot", params).await?;
            if text(&taken["data"]).len() / 4 * 3 > MAX_IMAGE_BYTES {
                continue;
            }
            let decoding = self.context.blocking(move |_| {
                STANDARD.decode(text(&taken["data"])).map_err(|_| Failure::new("The browser sent a damaged image."))
            });
            let caption = format!("{:.0}x{:.0} of {caption}", width * scale, height * scale);
            return Ok(Output::Image { mime_type: format!("image/{format}"), data: decoding.await?, caption });
        }
        Err(Failure::new("The picture is too large even when scaled down. Take one of an element or the viewport."))
    }
}

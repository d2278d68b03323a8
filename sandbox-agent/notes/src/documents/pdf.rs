//! Poppler's programs and tesseract. A PDF is parsed in a process of its own, so a bad one cannot take the agent down.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::{Launch, Program, Window};
use tempfile::TempDir;

use super::MAX_BYTES;
use crate::one_line;

const MAX_PAGES: usize = 5000;
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_COMPLAINT_CHARS: usize = 300;
/// Of a page's longer side, whatever size the page claims: an A4 page at about 200 dpi.
const PAGE_PIXELS: &str = "2400";
const SNIFFED_BYTES: usize = 1024;

/// Readers allow a little before the header. A text that only mentions it is told apart by its name.
pub(crate) fn is_pdf(filename: &str, contents: &[u8]) -> bool {
    let has_header = contents[..contents.len().min(SNIFFED_BYTES)].windows(5).any(|bytes| bytes == b"%PDF-");
    contents.starts_with(b"%PDF-") || (has_header && filename.to_lowercase().ends_with(".pdf"))
}

/// A PDF in a temporary folder.
pub(crate) struct Pdf(TempDir);

impl Pdf {
    pub async fn new(contents: Vec<u8>, context: &Context) -> Result<Self, Failure> {
        let write = move || {
            let pdf = Self(tempfile::Builder::new().prefix("agentws-pdf-").tempdir()?);
            fs::write(pdf.path("in.pdf"), contents).map(|()| pdf)
        };
        context.blocking(|_| write().map_err(unusable)).await
    }

    pub async fn pages(&self, context: &Context) -> Result<Vec<String>, Failure> {
        let input = self.path("in.pdf");
        let output = self.path("out.txt");
        let last = (MAX_PAGES + 1).to_string();
        let options = ["-enc", "UTF-8", "-layout", "-l", &last].map(OsStr::new);
        let ran = run("pdftotext", &[&options[..], &[input.as_os_str(), output.as_os_str()]].concat(), context).await?;
        ran.map_err(|complaint| {
            Failure::new(if complaint.contains("password") {
                "The PDF is encrypted with a password. Save a copy without one, and use that.".to_owned()
            } else {
                format!("The PDF is broken or incomplete ({complaint}). Export or download it again.")
            })
        })?;
        let text = self.read("out.txt", context).await?;
        let pages: Vec<_> =
            String::from_utf8_lossy(&text).split_terminator('\u{c}').map(|page| page.trim_end().to_owned()).collect();
        if !(1..=MAX_PAGES).contains(&pages.len()) {
            bail!(TooLarge, "A PDF must have 1 to {MAX_PAGES} pages. Split it.");
        }
        Ok(pages)
    }

    pub async fn image(&self, page: i64, context: &Context) -> Result<Vec<u8>, Failure> {
        self.draw(page, context).await?;
        self.read("page.png", context).await
    }

    pub async fn tesseract(&self, page: i64, languages: Option<&str>, context: &Context) -> Result<String, Failure> {
        self.draw(page, context).await?;
        let image = self.path("page.png");
        let output = self.path("page");
        let arguments = [image.as_os_str(), output.as_os_str(), "-l".as_ref(), languages.unwrap_or("eng").as_ref()];
        let ran = run("tesseract", &arguments, context).await?;
        ran.map_err(|complaint| failure!("Tesseract failed on page {page}: {complaint}"))?;
        Ok(String::from_utf8_lossy(&self.read("page.txt", context).await?).into_owned())
    }

    async fn draw(&self, page: i64, context: &Context) -> Result<(), Failure> {
        let input = self.path("in.pdf");
        let output = self.path("page");
        let page = page.to_string();
        let options =
            ["-png", "-gray", "-singlefile", "-scale-to", PAGE_PIXELS, "-f", &page, "-l", &page].map(OsStr::new);
        let ran = run("pdftoppm", &[&options[..], &[input.as_os_str(), output.as_os_str()]].concat(), context).await?;
        ran.map_err(|complaint| failure!("Page {page} cannot be drawn: {complaint}"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn read(&self, name: &str, context: &Context) -> Result<Vec<u8>, Failure> {
        let path = self.path(name);
        let mut contents = Vec::new();
        let read = move |_: &Context| {
            File::open(path)
                .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut contents))
                .map_err(unusable)?;
            let too_much = || failure!(TooLarge, "The PDF gives over {} MB of text. Split it.", MAX_BYTES >> 20);
            Some(contents).filter(|contents| contents.len() <= MAX_BYTES).ok_or_else(too_much)
        };
        context.blocking(read).await
    }
}

fn unusable(error: io::Error) -> Failure {
    failure!("Cannot use the temporary folder to read the PDF: {error}.")
}

/// The inner error is what the program said when it failed.
async fn run(name: &str, arguments: &[&OsStr], context: &Context) -> Result<Result<(), String>, Failure> {
    if !context.environment().has_program(name) {
        let package = if name == "tesseract" { "tesseract-ocr" } else { "poppler-utils" };
        bail!("This needs `{name}`, which the workspace lacks. Install {package}.");
    }
    let program = Program::Direct { name: name.to_owned(), arguments: arguments.iter().map(Into::into).collect() };
    let mut launch = Launch::new(program, context.at_root().resolve_folder(None)?);
    launch.timeout = Some(PROGRAM_TIMEOUT);
    // Tesseract's threads spin while they wait, which is many times slower under a CPU limit.
    launch.environment.insert("OMP_THREAD_LIMIT".to_owned(), "1".to_owned());
    let job = context.jobs().run_to_end(launch).await?;
    job.inspect(|state| match state.exit_code {
        Some(0) => Ok(Ok(())),
        _ if state.timed_out => Err(failure!("`{name}` took over {} s. Split the PDF.", PROGRAM_TIMEOUT.as_secs())),
        _ => Ok(Err(one_line(&state.stderr.read(Window::Ends, 4 * MAX_COMPLAINT_CHARS).text, MAX_COMPLAINT_CHARS))),
    })
}

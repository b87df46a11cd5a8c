//! Documents and images, from the workspace, the chat and the web.

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::samples::{docx, pdf, pdf_with_object, png, xlsx, zip};
use crate::support::server::Server;
use crate::support::*;

fn read(world: &World, bytes: impl AsRef<[u8]>) -> String {
    world.write("file", bytes);
    world.tool("read_file", json!({"path": "file"}))
}

#[test]
fn documents_are_read_as_text_and_in_parts() {
    let world = World::started(json!({}));
    let text = read(&world, pdf(&["Tides", "", "Currents"], ""));
    assert_eq!(text, "[Page 1 of 3]\nTides\n\n[Page 3 of 3]\nCurrents\n\n");
    assert!(
        world.tool("read_file", json!({"path": "file", "offset": 5, "limit": 1})).starts_with("Currents\n")
    );

    let paragraph = |text: &str| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    let row = format!(
        "<w:tbl><w:tr><w:tc>{}</w:tc><w:tc>{}</w:tc></w:tr></w:tbl>",
        paragraph("Oak"),
        paragraph("4")
    );
    let deleted = "<w:p><w:del><w:r><w:delText>gone</w:delText></w:r></w:del></w:p>";
    assert_eq!(
        read(&world, docx(&(paragraph("Caf&#233; &amp; bar") + deleted + &row))),
        "Café & bar\n\nOak | 4 | \n"
    );

    let text = read(
        &world,
        xlsx(
            r#"<row r="2"><c r="A2" t="inlineStr"><is><t>Oak</t></is></c><c r="C2" s="1"><v>45292</v></c>
            <c r="D2"><f>1+1</f></c></row><row r="1048576"><c r="XFD1048576"><v>2.5</v></c></row>"#,
        ),
    );
    assert!(text.starts_with("[Sheet Stock") && text.contains("\n2\tOak\t\t2024-01-01\t=1+1\n"), "{text}");
    assert!(text.ends_with("\t2.5\n\n"));
}

#[test]
fn a_pdf_gives_all_its_lines_whatever_else_it_draws() {
    let world = World::started(json!({}));
    let text = read(&world, pdf(&["Tides) Tj /Spot cs 12 TL (Currents) ' 0 0 (Waves) \" ("], ""));
    assert_eq!(text, "[Page 1 of 1]\nTides\nCurrents\nWaves\n\n");

    // The pixel is the letter w, which is also an operator.
    let image = "<</Subtype/Image/Width 1/Height 1/BitsPerComponent 8/Length 1>>\nstream\nw\nendstream";
    assert_has(&read(&world, pdf_with_object(&["Tides) Tj /B Do ("], "", image)), "Tides");
}

#[test]
fn a_file_that_cannot_be_parsed_gets_an_error_that_names_the_cause() {
    let world = World::started(json!({}));
    let keys = "00".repeat(32);
    let locked = format!("/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{keys}>/U<{keys}>>>");
    // A header of 60,000 by 60,000 pixels, and the start of its data.
    let vast = b"GIF89a\x60\xea\x60\xea\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    for (bytes, cause) in [
        (pdf(&["Tides"], "")[..60].to_vec(), "damaged"),
        (pdf(&["Tides"], &locked), "encrypted"),
        (pdf(&[""], ""), "no text"),
        // The library panics on a font that the page does not have.
        (pdf(&["a) Tj /Missing 1 Tf (b"], ""), "damaged"),
        (docx("<w:p>"), "damaged"),
        (xlsx("<row"), "damaged"),
        (zip(&[("a.txt", "a")]), "ZIP archive"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), "password"),
        (png(50, 50)[..50].to_vec(), "damaged"),
        (vast.to_vec(), "too large"),
    ] {
        let result = read(&world, bytes);
        assert!(result.starts_with("Error: cannot read file") && result.contains(cause), "{cause}: {result}");
    }
    std::fs::File::options()
        .write(true)
        .open(world.workspace.join("file"))
        .unwrap()
        .set_len(51 << 20)
        .unwrap();
    assert_has(&world.tool("read_file", json!({"path": "file"})), "the limit is 50 MB");
}

#[test]
fn a_page_that_fails_is_named_and_the_others_are_read() {
    let world = World::started(json!({}));
    let broken = "a) Tj /Missing 1 Tf (b";
    let text = read(&world, pdf(&["Tides", broken, "Currents", broken], ""));
    assert!(text.starts_with("[Page 1 of 4]\nTides\n\n[Page 3 of 4]\nCurrents\n"), "{text}");
    assert_has(&text, "not supported on pages 2, 4]");
    assert_has(&read(&world, pdf(&[broken; 21], "")), "19, 20, and no later page was tried");
}

#[test]
fn the_values_in_a_pdf_form_follow_their_page() {
    let world = World::started(json!({}));
    for (field, line) in [
        ("/T(city)/V(Oslo)", "\n[Form field city] Oslo"),
        ("/T(f1)/TU(City)/V<FEFF00C5006C>", "\n[Form field City] Ål"),
        ("/Parent<</T(paid)/V/Yes>>", "\n[Form field paid] Yes"),
        ("/T(days)/V[(Mon)(Tue)]", "\n[Form field days] Mon, Tue"),
        ("/T(empty)/Parent 4 0 R", ""),
    ] {
        let form = pdf_with_object(&["Order"], "", &format!("<</Subtype/Widget{field}>>"));
        assert_eq!(read(&world, form), format!("[Page 1 of 1]\nOrder{line}\n\n"));
    }
}

#[test]
fn each_different_header_and_footer_of_a_docx_is_given_once() {
    let world = World::started(json!({}));
    let part = |text: &str| format!(r#"<w:a xmlns:w="w"><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:a>"#);
    let file = zip(&[
        ("word/document.xml", &part("Body")),
        ("word/header1.xml", &part("Draft")),
        ("word/header2.xml", &part("Draft")),
        ("word/footer1.xml", &part("Oak Ltd")),
        ("word/footnotes.xml", &part("A note")),
    ]);
    assert_eq!(
        read(&world, file),
        "Body\n\n[Page header]\nDraft\n\n[Page footer]\nOak Ltd\n\n[Footnotes]\nA note\n"
    );
}

#[test]
fn an_image_that_a_call_read_is_shown_once_in_every_wire_format() {
    for model in ["deepseek/test", "anthropic/test", "openai/gpt-5.6"] {
        let mut world = World::new();
        world.model.speak_responses();
        world.start(json!({"model_list": [world.model.entry("main", model)]}));
        world.write("plot.png", png(3, 2));
        let look = || call("read_file", json!({"path": "plot.png"}));
        let job =
            world.turn([look().reasoning("hm").and(call("list_dir", json!({}))), look().reasoning("hm")]);
        assert_has(&world.model.results(&job)[0], "3 by 2");
        let requests = world.model.requests_for(&job);
        for request in &requests[requests.len() - 2..] {
            assert_eq!(request.entries.iter().map(|entry| entry.images).sum::<usize>(), 1, "{model}");
            assert_has(&request.raw, &BASE64_STANDARD.encode(png(3, 2)));
        }
        assert_eq!(world.model.violations(), [""; 0]);
    }
}

#[test]
fn mistral_never_gets_a_users_message_right_after_a_result() {
    let mut world = World::new();
    world.start(json!({"model_list": [world.model.entry("main", "mistral/test")]}));
    world.write("plot.png", png(3, 2));
    world.begin([call("read_file", json!({"path": "plot.png"}))]);
    world.chat.post_with(&world.direct, "echo");
    let request = world.model.requests().pop().unwrap();
    let messages = request.body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(request.entries.last().unwrap().images, 1);
}

#[test]
fn an_image_that_is_too_wide_or_too_heavy_is_scaled_down_and_its_file_is_kept() {
    let world = World::started(json!({}));
    let shown_size = |job: &str| {
        let request = world.model.requests_for(job).pop().unwrap();
        let data = request.raw.rsplit_once("data:image/jpeg;base64,").unwrap().1.split('"').next().unwrap();
        let image = image::load_from_memory(&BASE64_STANDARD.decode(data).unwrap()).unwrap();
        (image.width(), image.height())
    };
    world.write("wide.png", png(10_000, 20));
    assert_eq!(shown_size(&world.turn([call("read_file", json!({"path": "wide.png"}))])), (2000, 4));

    let (job, heavy) = (world.model.script([]), [png(30, 20), vec![0; 4_000_000]].concat());
    world
        .chat
        .send(Message { file: Some(File::new("a.png", "image/png", heavy.clone())), ..world.message(&job) });
    world.done(&job);
    assert_eq!(shown_size(&job), (30, 20));
    assert!(std::fs::read(world.workspace.join("inbox/a.png")).unwrap() == heavy);
}

#[test]
fn web_fetch_reads_a_pdf_and_goes_on_from_an_offset() {
    let words: Vec<_> = (0..20_000).map(|number| format!("é{number}")).collect();
    let site = Router::new()
        .route("/paper", get(pdf(&["Tides"], "")))
        .route("/broken", get(&b"%PDF-1.7\n"[..]))
        .route("/long", get(Html(format!("<p>{}</p>", words.join(" <b></b>")))));
    let site = Server::start(site);
    let world = World::started(json!({"tools.web.allowed_private_hosts": ["127.0.0.1"]}));
    let fetch = |path, offset: &str| {
        world.tool("web_fetch", json!({"url": format!("{}/{path}", site.url), "offset": offset}))
    };
    assert_has(&fetch("paper", "0"), "[Page 1 of 1]\nTides");
    assert_has(&fetch("paper", "999"), "past the end");
    assert_has(&fetch("broken", "0"), "damaged");
    let (mut whole, mut part) = (String::new(), fetch("long", "0"));
    while let Some((text, offset)) = part.split_once("\n[truncated: the text is longer; read on with offset=")
    {
        whole += text;
        part = fetch("long", offset.trim_end_matches(']'));
    }
    assert!(whole + &part == words.join(" "));
}

#[test]
fn a_file_is_sent_with_its_caption_as_text() {
    for platform in [Platform::Telegram, Platform::Discord, Platform::Slack] {
        let mut world = World::on(platform);
        world.start(json!({}));
        world.write("plot.png", png(3, 2));
        let send =
            |caption: &str| world.shown([call("send_file", json!({"path": "plot.png", "caption": caption}))]);
        let post = send("**Sales** < costs").into_iter().find(|post| post.file.is_some()).unwrap();
        assert_eq!((post.text.as_str(), post.file.unwrap().bytes), ("Sales < costs", png(3, 2)));
        assert_eq!(post.extra["is_photo"] == true, platform == Platform::Telegram);
        let long = "word ".repeat(300);
        let shown = send(&long);
        assert!(
            shown.iter().any(|post| post.file.is_some()) && shown.iter().any(|post| post.text == long.trim())
        );
    }
}

#[test]
fn where_a_file_can_have_no_caption_it_follows_as_a_message() {
    for platform in [Platform::Feishu, Platform::DingTalk, Platform::OneBot] {
        let mut world = World::on(platform);
        world.start(json!({}));
        world.write("sales.csv", "1,2");
        world.turn([call("send_file", json!({"path": "sales.csv", "caption": "The figures for May"}))]);
        world.chat.post_with(&world.direct, "The figures for May");
    }
}

#[test]
fn a_picture_that_telegram_refuses_arrives_as_a_document() {
    let mut world = World::on(Platform::Telegram);
    world.start(json!({}));
    world.write("plot.png", "not an image");
    let shown = world.shown([call("send_file", json!({"path": "plot.png"}))]);
    assert!(shown.iter().any(|post| post.file.is_some() && post.extra["is_photo"] != true));
}

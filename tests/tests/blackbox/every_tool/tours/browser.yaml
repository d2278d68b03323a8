- {browser_session_open: {url: $site, session_id: tab}, says: Orders}
- {browser_session_list: {}, says: '"session_id":"tab"'}
- browser_session_interact:
    {session_id: tab, actions: [{action: fill, label: Name, value: Ada}, {action: click, role: button, name: Greet}]}
  says: Hello Ada
- {browser_session_inspect: {session_id: tab}, says: Hello Ada}
- {browser_session_accessibility_snapshot: {session_id: tab}, says: Greet}
- {browser_session_dom_snapshot: {session_id: tab, selector: form}, says: who}
- {browser_session_screenshot: {session_id: tab}, says: "1280"}
- {browser_session_logs: {session_id: tab}, says: A noted error}
- {browser_session_frame_evaluate: {session_id: tab, frame_selector: iframe, script: document.title}, says: Inner}
- {browser_session_import_storage: {session_id: tab, local_storage: {size: large}}, says: size}
- {browser_session_storage_state: {session_id: tab}, says: large}
- browser_session_download: {session_id: tab, action: {action: click, text: Save}, destination: saved.txt}
  then: grep -q 'Served text' saved.txt
- {browser_session_upload: {session_id: tab, selector: "#file", files: [saved.txt]}, says: saved.txt}
- {browser_session_route: {session_id: tab, url_pattern: "**/text", action: fulfill, fulfill_body: Routed}, says: fulfill}
- browser_session_evaluate:
    {session_id: tab, script: "fetch('/text').then(async got => await got.text() + ' ' + file.files[0].name)"}
  says: Routed saved.txt
- {browser_session_popup: {session_id: tab, action: {action: click, text: Pop up}}, says: Inside}
- {browser_session_trace: {session_id: tab, destination: trace.json}, then: grep -q 'A noted error' trace.json}
- {cdp_version: {}, says: Chrome}
- {cdp_list_targets: {}, says: Shop, keep: {target: /targets/0/id}}
- {cdp_call: {target_id: $target, method: Runtime.evaluate, params: {expression: 6 * 7}}, says: '"value":42'}
- {browser_session_close: {session_id: tab}, says: tab}
- {browser_inspect: {url: $site}, says: Orders}
- {browser_check_errors: {url: $site}, says: A noted error}
- {browser_interact: {url: $site, actions: [{action: click, role: button, name: Greet}]}, says: Hello}
- {browser_evaluate: {url: $site, script: document.title.toUpperCase()}, says: SHOP}
- {browser_dom_snapshot: {url: $site}, says: iframe}
- {browser_accessibility_snapshot: {url: $site}, says: Greet}
- {browser_form_snapshot: {url: $site}, says: who}
- {browser_assert: {url: $site/frame, assertions: [{action: assert_text, text: Inside}]}, says: '"ok":true'}
- {browser_network_trace: {url: $site}, says: /frame}
- {browser_storage_state: {url: $site}, says: dark}

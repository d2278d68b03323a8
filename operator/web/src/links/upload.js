const input = document.querySelector("input");

// `fetch` reports no progress for an upload.
const send = (file, line) =>
  new Promise((done) => {
    const say = (text) => (line.textContent = `${file.name}: ${text}`);
    const request = new XMLHttpRequest();
    request.open("PUT", `/links/upload/${input.dataset.token}/${encodeURIComponent(file.name)}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => say(`${Math.floor((100 * loaded) / total)}%`);
    request.onloadend = () => {
      const failure = request.response?.error_description ?? "the upload broke off. Try again.";
      done(say(request.status === 200 ? "saved. You can go back to the chat." : failure));
    };
    request.send(file);
  });

input.addEventListener("change", async () => {
  input.disabled = true;
  for (const file of input.files) {
    await send(file, document.querySelector("[role=status]").appendChild(document.createElement("p")));
  }
  input.value = "";
  input.disabled = false;
});

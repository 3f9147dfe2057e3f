/** A button that downloads a file from the server, or shows the error: see server/download_route.py. */
const STATUS_UNKNOWN_SESSION = 410; // the server restarted, and needs a rerun to restore this session
const MAX_RETRIES = 40;
const BLUR_RERUN_DELAY_MS = 200; // time for an input that the click blurred to start its rerun

const sleep = (delay) => new Promise((resolve) => setTimeout(resolve, delay));

/** Wait for any rerun, so that the file includes text typed just before the click. */
async function waitUntilIdle() {
  await sleep(BLUR_RERUN_DELAY_MS);
  for (let attempt = 0; isRerunning() && attempt < MAX_RETRIES; attempt++) await sleep(100);
}

class View {
  constructor(root, send) {
    this.send = send;
    this.button = createButton("", "", () => this.saveFile());
    this.note = createHint();
    root.append(createElement("div", "save", this.button, this.note));
  }

  update(data) {
    this.data = data;
    Object.assign(this.button, { textContent: data.label, ariaLabel: data.label, title: data.name });
    this.note.textContent = data.note;
  }

  async fetchFile() {
    const { path, id, name } = this.data;
    const sendRequest = () =>
      fetch(`${path}?${new URLSearchParams({ name })}`, {
        headers: { "bertlab-session-id": id },
        cache: "no-store",
      });
    let response = await sendRequest();
    if (response.status === STATUS_UNKNOWN_SESSION) this.send("restore_session");
    for (let attempt = 0; response.status === STATUS_UNKNOWN_SESSION && attempt < MAX_RETRIES; attempt++) {
      await sleep(500);
      response = await sendRequest();
    }
    return response;
  }

  async saveFile() {
    this.button.disabled = true;
    await waitUntilIdle();
    const { name, note, unreachable } = this.data;
    try {
      const response = await this.fetchFile();
      if (response.ok) downloadBlob(await response.blob(), name);
      this.note.textContent = response.ok ? note : (await response.text()) || unreachable;
    } catch {
      this.note.textContent = unreachable;
    }
    this.button.disabled = false;
  }
}

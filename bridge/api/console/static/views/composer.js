// The message box, with its images, tier, and send and stop buttons.

import { byId, fill, h, icon, kept } from "../dom.js";
import { recall, remember } from "../preferences.js";

const MAX_IMAGES = 20; // in one message
const MAX_IMAGE_BYTES = 32 * 1024 * 1024; // as the bridge's own limit

const box = byId("message");
const problem = byId("composer-problem");
// On a touch screen, Enter is the only way to a new line, and focus raises the keyboard.
const touch = matchMedia("(pointer: coarse)");

export class Composer {
  #images = [];
  #agent;
  #busy = false;

  constructor(onSend, onStop) {
    box.value = recall("draft");
    box.addEventListener("input", () => this.#edited());
    box.addEventListener("keydown", (event) => {
      // Safari ends a composition before the keydown of the Enter that ended it.
      if (event.isComposing || event.keyCode === 229) return;
      if (event.key === "Escape" && this.#busy) onStop();
      if (event.key === "Enter" && !event.shiftKey && !touch.matches) {
        event.preventDefault();
        byId("composer").requestSubmit();
      }
    });
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#ready) onSend(this.#take());
    });
    byId("stop").addEventListener("click", () => {
      onStop();
      this.focus();
    });
    this.#listenForImages();
  }

  get tier() {
    return byId("tier").value || undefined;
  }

  focus() {
    if (!touch.matches) box.focus();
  }

  draw(agent, busy) {
    const appears = byId("composer").hidden && agent;
    [this.#agent, this.#busy] = [agent, busy];
    byId("composer").hidden = !agent;
    byId("stop").hidden = !busy;
    byId("send").hidden = busy;
    byId("send").disabled = !this.#ready;
    if (!agent) return;
    box.placeholder = `Message ${agent.title}`;
    byId("attach").hidden = !agent.vision;
    const tier = byId("tier");
    const options = () => [
      new Option("Default tier", ""),
      ...agent.tiers.map((each) => new Option(each)),
    ];
    fill(tier, kept(tier, "options", agent.tiers.join(), options)).hidden = !agent.tiers.length;
    if (appears) this.#edited();
  }

  get #ready() {
    return !this.#busy && (box.value.trim() !== "" || this.#images.length > 0);
  }

  #take() {
    const question = { message: box.value.trimEnd(), images: this.#images, tier: this.tier };
    [box.value, this.#images, problem.textContent] = ["", [], ""];
    this.#edited();
    return question;
  }

  #edited() {
    remember("draft", box.value);
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
    byId("send").disabled = !this.#ready;
    const thumbnail = (image) => kept(image, "thumbnail", null, () => this.#thumbnail(image));
    fill(byId("attachments"), this.#images.map(thumbnail));
  }

  #thumbnail(image) {
    const onclick = () => {
      this.#images = this.#images.filter((each) => each !== image);
      this.#edited();
      this.focus();
    };
    return h(
      "li",
      null,
      h("img", { src: image.url, alt: image.name }),
      h("button", { type: "button", "aria-label": `Remove ${image.name}`, onclick }, icon("close")),
    );
  }

  #listenForImages() {
    const picker = byId("files");
    byId("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", async () => {
      await this.#attach([...picker.files]);
      picker.value = "";
    });
    box.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // An office program offers a picture of the text beside the text itself.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#attach([...files]);
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault(); // else the browser leaves the page for the file
        byId("composer").classList.toggle("dropping", type === "dragover");
        if (type === "drop" && this.#agent) this.#attach([...event.dataTransfer.files]);
      });
    }
  }

  async #attach(files) {
    const faults = new Set();
    for (const file of files) {
      try {
        this.#check(file);
        const url = await dataUrl(file);
        this.#images.push({ name: file.name, url });
      } catch (error) {
        faults.add(error.message);
      }
    }
    problem.textContent = [...faults].join(" ");
    this.#edited();
    this.focus();
  }

  #check({ name, type, size }) {
    if (!this.#agent.vision) throw new Error(`${this.#agent.title}'s model cannot see images.`);
    // Without a type, the bridge goes by the bytes.
    if (type && !type.startsWith("image/")) throw new Error(`${name} is not an image.`);
    if (size > MAX_IMAGE_BYTES)
      throw new Error(`${name} is over ${MAX_IMAGE_BYTES / 2 ** 20} MiB.`);
    if (this.#images.length >= MAX_IMAGES) throw new Error(`A message takes ${MAX_IMAGES} images.`);
  }
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

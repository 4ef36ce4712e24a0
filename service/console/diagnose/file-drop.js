// Forwards a file dropped on any page to the diagnose page.

import { showToast } from "../components/controls.js";

let [pendingFile, dropHandler] = [null, null];

export function registerDropListeners() {
  const isFileDrag = (event) =>
    event.dataTransfer.types.includes("Files") && !event.target.matches("dialog [type=file]");
  const setHighlight = (isEnabled) => document.body.classList.toggle("dropping", isEnabled);
  addEventListener("dragover", (event) => {
    if (!isFileDrag(event)) return;
    event.preventDefault();
    setHighlight(!document.querySelector("dialog"));
  });
  addEventListener("dragleave", (event) => event.relatedTarget || setHighlight(false));
  addEventListener("drop", (event) => {
    if (!isFileDrag(event)) return;
    event.preventDefault();
    setHighlight(false);
    const { files } = event.dataTransfer;
    if (document.querySelector("dialog")) return;
    if (files.length !== 1)
      return showToast("Drop one file at a time. For many, use rotorwatch diagnose.", "bad");
    if (dropHandler) return dropHandler(files[0]);
    [pendingFile] = files;
    location.hash = "#/diagnose";
  });
}

/** Calls `onFile` for each dropped file until `abortSignal` aborts, starting with `pendingFile` if set. */
export function setDropHandler(abortSignal, onFile) {
  dropHandler = onFile;
  abortSignal.addEventListener("abort", () => (dropHandler = null));
  if (pendingFile) onFile(pendingFile);
  pendingFile = null;
}

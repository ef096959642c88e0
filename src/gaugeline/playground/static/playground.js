const form = document.querySelector("form.studio");

if (form) {
  const button = form.querySelector("#try");
  const label = button.textContent;
  const setBusy = (busy) => Object.assign(button, { disabled: busy, textContent: busy ? button.dataset.busy : label });

  // A trial costs money, so neither a second click nor Enter in the save dialog may start one.
  form.addEventListener("submit", ({ submitter }) => submitter === button && setBusy(true));
  addEventListener("pageshow", () => setBusy(false));
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const saving = event.target.matches("dialog input");
    if (!saving && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    (saving ? form.elements.save : button).click();
  });
}

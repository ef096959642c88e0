// Ticked runs stay ticked from one page or search to the next, until they are used.

const bar = document.getElementById("picked");

if (bar) {
  const dialog = document.getElementById("baseline");
  const [compare, baseline] = bar.querySelectorAll("button");
  const picks = new Map(JSON.parse(sessionStorage.picks ?? "[]")); // id → label
  const forget = () => {
    picks.clear();
    show();
  };

  function show() {
    sessionStorage.picks = JSON.stringify([...picks]);
    for (const box of document.querySelectorAll("[form=picked]")) box.checked = picks.has(box.value);
    bar.hidden = !picks.size;
    bar.querySelector("[data-count]").textContent = picks.size;
    compare.disabled = picks.size < 2;
    baseline.disabled = picks.size !== 1;
    const [id, label] = [...picks][0] ?? ["", ""];
    dialog.querySelector("[name=run]").value = id;
    dialog.querySelector("[data-label]").textContent = label;
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[form=picked]")) return;
    if (target.checked) picks.set(target.value, target.getAttribute("aria-label"));
    else picks.delete(target.value);
    show();
  });
  bar.addEventListener("submit", (event) => {
    event.preventDefault();
    location.href = `${bar.action}?${new URLSearchParams([...picks.keys()].map((id) => ["run", id]))}`;
    forget();
  });
  bar.addEventListener("reset", forget);
  dialog.addEventListener("submit", () => {
    picks.clear(); // or a refresh before the next page arrives would store them again
    sessionStorage.removeItem("picks");
  });
  document.addEventListener("refreshed", show);
  addEventListener("pageshow", show);
  show();
}

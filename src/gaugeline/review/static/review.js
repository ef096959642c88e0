// A key that is held down must not label answers that nobody has read.
addEventListener("keydown", (event) => {
  if (event.repeat && "pfsu".includes(event.key) && !event.target.matches("textarea, input:not([type=radio])")) event.stopPropagation();
}, true);

// Enter on a reason would send the form by its first button, which skips.
document.querySelector(".reasons")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  document.querySelector("button[value=fail]").click();
});

document.querySelector(".remark")?.addEventListener("click", ({ currentTarget }) => currentTarget.control.focus());

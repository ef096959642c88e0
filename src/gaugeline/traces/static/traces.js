// A typed time is meant in the reader's zone, as the times on the page are shown.
document.querySelector("form.filters")?.addEventListener("formdata", ({ formData }) => {
  if (formData.get("since") || formData.get("until")) formData.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
});

// The server cannot tell by which address a proxy makes it known.
for (const address of document.querySelectorAll("[data-origin]")) address.textContent = location.origin;

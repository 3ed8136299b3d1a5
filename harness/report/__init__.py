"""Results as a terminal table, CSV, HTML, JUnit and Markdown. No torch."""

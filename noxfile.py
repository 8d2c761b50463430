"""One command for each chore: nox -s tests, lint, docs, bench or package."""

from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["tests", "lint", "docs", "package"]


@nox.session
def tests(session):
    """Run the tests, and the examples in the docs."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def lint(session):
    """Check style, types and layers."""
    session.install("-e", ".[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def docs(session):
    """Build the manual into build/docs. A warning fails it."""
    session.install("-e", ".[docs]")
    session.run("sphinx-build", "-W", "--keep-going", "-q", "docs", "build/docs")


@nox.session
def bench(session):
    """Run a benchmark, by default the headline one: nox -s bench -- classic."""
    session.install("-e", ".[bench]")
    name, *arguments = session.posargs or ["speed"]
    session.run("python", "-m", f"bench.{name}", *arguments)


@nox.session
def package(session):
    """Install the built wheel without extras in an empty environment, and use it elsewhere."""
    folder, examples = Path(session.create_tmp()).resolve(), Path("examples").resolve()
    session.install("build")
    session.run("python", "-m", "build", "--outdir", folder, silent=True)
    session.install("--only-binary", ":all:", *folder.glob("*.whl"))  # no compiler
    session.chdir(folder)
    session.run("xpod", "demo")
    session.run("xpod", "detect", examples / "orders.csv", "--report", "orders.html")

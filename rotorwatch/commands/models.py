"""`rotorwatch models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rotorwatch.models.errors import InputError
from rotorwatch.options import DEFAULT_URL, TokenOption, UrlOption, create_empty_group

if TYPE_CHECKING:
    from rotorwatch.streams.contract.client import Client

ModelNameArgument = Annotated[str, typer.Argument(help="The model's name in the service.")]


def register_commands(app: typer.Typer) -> None:
    group = create_empty_group("List, upload, download, activate and delete a running service's models.")
    group.command("list")(list_models)
    group.command("push")(upload_model)
    group.command("pull")(download_model)
    group.command("activate")(activate_version)
    group.command("remove-class")(remove_class)
    group.command("delete")(delete_model)
    app.add_typer(group, name="models")


def list_models(url: UrlOption = DEFAULT_URL, token: TokenOption = None) -> None:
    """List all models."""
    from rotorwatch.output.tables import print_table

    rows = [
        (
            model.name,
            model.method,
            model.version,
            ", ".join(map(str, model.versions)),
            f"{model.exemplars}/{model.budget}",
            ", ".join(model.classes),
        )
        for model in _create_client(url, token).list_models()
    ]
    print_table(("model", "method", "active", "versions", "exemplars", "classes"), rows)


def upload_model(
    name: ModelNameArgument, file: Path, url: UrlOption = DEFAULT_URL, token: TokenOption = None
) -> None:
    """Upload a model file as a new version, and activate it."""
    model = _create_client(url, token).upload_model(name, file.read_bytes())
    typer.echo(f"{name} version {model.version} is active.")


def download_model(
    name: ModelNameArgument,
    output_path: Annotated[
        Path | None,
        typer.Option("--out", help="The file to write. [default: NAME.safetensors, unless it exists]"),
    ] = None,
    version: Annotated[int | None, typer.Option(help="[default: the active version]")] = None,
    url: UrlOption = DEFAULT_URL,
    token: TokenOption = None,
) -> None:
    """Download a version as a model file."""
    content = _create_client(url, token).download_model(name, version)
    destination_path = output_path or Path(f"{name}.safetensors")
    try:
        with destination_path.open("wb" if output_path else "xb") as file:
            file.write(content)
    except FileExistsError:
        raise InputError(
            f"{destination_path} already exists. Use --out to overwrite it or to choose another path."
        ) from None
    typer.echo(f"Wrote {destination_path}.")


def activate_version(
    name: ModelNameArgument, version: int, url: UrlOption = DEFAULT_URL, token: TokenOption = None
) -> None:
    """Activate a stored version, such as an earlier one to roll back."""
    model = _create_client(url, token).activate_version(name, version)
    typer.echo(f"{name} version {model.version} is active.")


def remove_class(
    name: ModelNameArgument, label: str, url: UrlOption = DEFAULT_URL, token: TokenOption = None
) -> None:
    """Create a version without a class, such as one that was mislabeled."""
    from rotorwatch.output.tables import print_job_result

    print_job_result(_create_client(url, token).remove_class(name, label))


def delete_model(name: ModelNameArgument, url: UrlOption = DEFAULT_URL, token: TokenOption = None) -> None:
    """Delete a model that no sensor uses, with all its versions."""
    _create_client(url, token).delete_model(name)
    typer.echo(f"Deleted {name}.")


def _create_client(url: str, token: str | None) -> "Client":
    from rotorwatch.streams.contract.client import Client

    return Client(url, token)

# Builds snapserve for this Windows machine's CPU, and serves a small model. It installs what it lacks with winget.
# Arguments replace that model: they go to `snapserve serve`.
#
#   powershell -ExecutionPolicy Bypass -File deploy\quickstart.ps1

$ErrorActionPreference = 'Stop'
$root = Split-Path -Parent $PSScriptRoot

# An emulated PowerShell on ARM has AMD64 in its own environment. The machine's has the truth.
$isArm = 'ARM64' -in $env:PROCESSOR_ARCHITECTURE, [Environment]::GetEnvironmentVariable('PROCESSOR_ARCHITECTURE', 'Machine')
$cpu = if ($isArm) { 'arm64' } else { 'amd64' }
$compilers = 'Microsoft.VisualStudio.Component.VC.Tools.' + $(if ($isArm) { 'ARM64' } else { 'x86.x64' })

function Invoke-Checked([string] $Program, [string[]] $Arguments) {
    & $Program @Arguments
    if ($LASTEXITCODE -ne 0) { throw "$Program $($Arguments[0]) failed with status $LASTEXITCODE." }
}

function Add-PathEntry([string[]] $Folders) {
    $env:PATH = (@($env:PATH) + $Folders | Where-Object { $_ }) -join [IO.Path]::PathSeparator
}

function Install-WithWinget([string] $Id, [string[]] $Options = @()) {
    $agreements = '--accept-package-agreements', '--accept-source-agreements'
    Invoke-Checked winget (@('install', '--exact', '--id', $Id) + $agreements + $Options)
    Add-PathEntry ('Machine', 'User' | ForEach-Object { [Environment]::GetEnvironmentVariable('Path', $_) })
}

function Find-VisualStudio {
    $vswhere = Join-Path ${env:ProgramFiles(x86)} 'Microsoft Visual Studio/Installer/vswhere.exe'
    if (Test-Path -LiteralPath $vswhere) { & $vswhere -latest -products '*' -requires $compilers -property installationPath }
}

if (-not (Find-VisualStudio)) {
    $parts = "--add Microsoft.VisualStudio.Workload.VCTools --add $compilers --includeRecommended"
    Install-WithWinget Microsoft.VisualStudio.2022.BuildTools '--force', '--override', "--wait --passive $parts"
}
# LLVM's installer leaves it off PATH.
Add-PathEntry (Join-Path $env:ProgramFiles 'LLVM/bin')
$packages = [ordered] @{ 'clang-cl' = 'LLVM.LLVM'; cmake = 'Kitware.CMake'; ninja = 'Ninja-build.Ninja'; cargo = 'Rustlang.Rustup' }
foreach ($program in $packages.Keys) {
    if (-not (Get-Command $program -ErrorAction SilentlyContinue)) { Install-WithWinget $packages[$program] }
}

# This sets the variables by which Clang and CMake find the Windows SDK and the C++ library.
& (Join-Path (Find-VisualStudio) 'Common7/Tools/Launch-VsDevShell.ps1') -Arch $cpu -SkipAutomaticLocation
$env:CC = $env:CXX = 'clang-cl'
$env:CMAKE_GENERATOR = 'Ninja'
$env:LIBCLANG_PATH = Split-Path -Parent (Get-Command clang-cl).Source

# In the checkout, so that .cargo/config.toml applies and llama.cpp gets all of the CPU's features.
Push-Location -LiteralPath $root
try { Invoke-Checked cargo 'build', '--release', '--locked' } finally { Pop-Location }

$target = if ($env:CARGO_TARGET_DIR) { [IO.Path]::Combine($root, $env:CARGO_TARGET_DIR) } else { Join-Path $root 'target' }
$arguments = @(if ($args) { $args } else { 'ibm-granite/granite-4.0-350m:Q8_0' })
& (Join-Path $target 'release/snapserve.exe') serve @arguments
exit $LASTEXITCODE

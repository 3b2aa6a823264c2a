# Installs a release of snapserve for this user, on Windows. It needs PowerShell 5.1 or later.
#
#   SNAPSERVE_RELEASE_URL    the folder that has the archives and SHA256SUMS
#   SNAPSERVE_INSTALL_DIR    where the release goes; by default Programs\snapserve in LOCALAPPDATA
#   SNAPSERVE_PLATFORM       the archive to take, such as x86_64-windows; by default this machine's

# This may be piped to Invoke-Expression. The block keeps its variables out of the user's session.
& {
    $ErrorActionPreference = 'Stop'

    # deploy/index-release fills this in.
    $published_at=''

    function Get-Platform {
        # An emulated PowerShell on ARM has AMD64 in its own environment. The machine's has the truth.
        $cpu = [Environment]::GetEnvironmentVariable('PROCESSOR_ARCHITECTURE', 'Machine')
        switch ($cpu) {
            'ARM64' { return 'aarch64-windows' }
            'AMD64' { return 'x86_64-windows' }
        }
        throw 'There is no release for this system. On Linux and Android, use install.sh.'
    }

    function Add-UserPath([string] $Folder) {
        # The registry is used directly, so that entries such as %USERPROFILE%\bin are not expanded for good.
        $key = [Microsoft.Win32.Registry]::CurrentUser.CreateSubKey('Environment')
        $entries = @($key.GetValue('Path', '', 'DoNotExpandEnvironmentNames') -split ';' | Where-Object { $_ })
        if ($entries -notcontains $Folder) {
            $key.SetValue('Path', ($entries + $Folder) -join ';', 'ExpandString')
            # Any change that goes through .NET makes Explorer read the variables again.
            [Environment]::SetEnvironmentVariable('SNAPSERVE_INSTALLING', '1', 'User')
            [Environment]::SetEnvironmentVariable('SNAPSERVE_INSTALLING', [NullString]::Value, 'User')
        }
        $env:Path += ";$Folder"
    }

    $url = if ($env:SNAPSERVE_RELEASE_URL) { $env:SNAPSERVE_RELEASE_URL.TrimEnd('/') } else { $published_at }
    if (-not $url) { throw 'Set SNAPSERVE_RELEASE_URL to the address of a release.' }
    $platform = if ($env:SNAPSERVE_PLATFORM) { $env:SNAPSERVE_PLATFORM } else { Get-Platform }
    $folder = $env:SNAPSERVE_INSTALL_DIR
    if (-not $folder) { $folder = [IO.Path]::Combine($env:LOCALAPPDATA, 'Programs', 'snapserve') }
    $folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($folder)

    # Windows cannot replace a program that is running, and half a release would not work.
    $program = [IO.Path]::Combine($folder, 'snapserve.exe')
    if (Get-Process snapserve -ErrorAction SilentlyContinue | Where-Object Path -EQ $program) {
        throw "snapserve is running from $folder. Stop it, and run this again."
    }

    $work = [IO.Directory]::CreateDirectory([IO.Path]::Combine([IO.Path]::GetTempPath(), [Guid]::NewGuid())).FullName
    try {
        $client = New-Object Net.WebClient
        $pattern = "(?m)^([0-9a-f]{64}) [ *](snapserve-[^/\\\s]+-$([regex]::Escape($platform)))\.zip\r?$"
        $entry = [regex]::Matches($client.DownloadString("$url/SHA256SUMS"), $pattern) | Select-Object -Last 1
        if (-not $entry) { throw "The release at $url has no archive for $platform." }
        $digest = $entry.Groups[1].Value
        $name = $entry.Groups[2].Value

        $archive = [IO.Path]::Combine($work, "$name.zip")
        $client.DownloadFile("$url/$name.zip", $archive)
        if ((Get-FileHash -LiteralPath $archive -Algorithm SHA256).Hash -ne $digest) {
            throw "$name.zip does not have the digest in SHA256SUMS, so nothing was installed."
        }

        Add-Type -AssemblyName System.IO.Compression.FileSystem
        [IO.Compression.ZipFile]::ExtractToDirectory($archive, $work)
        [IO.Directory]::CreateDirectory($folder) | Out-Null
        # What the user has added, such as a module, stays.
        Get-ChildItem -LiteralPath ([IO.Path]::Combine($work, $name)) | Copy-Item -Destination $folder -Recurse -Force
    }
    finally {
        Remove-Item -LiteralPath $work -Recurse -Force
    }

    if ($env:OS -eq 'Windows_NT') { Add-UserPath $folder }
    Write-Output "Installed $name in $folder."
    Write-Output "To check this machine's devices, run: snapserve doctor"
}

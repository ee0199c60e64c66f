# Runs a lab's daemon from the computer's start, as an account of its own, and starts it again if it fails.
# Run it as an administrator, after `hwmcp init`:
#   .\install-service.ps1 -Lab C:\lab -Hwmcp C:\hwmcp\Scripts\hwmcp.exe
param(
    [Parameter(Mandatory)] [string] $Lab,
    [Parameter(Mandatory)] [string] $Hwmcp,
    [int] $Port = 8765
)
$ErrorActionPreference = 'Stop'
$account = Get-Credential -Message 'The account that runs the daemon'
$folder = (Resolve-Path $Lab).Path.TrimEnd('\')

# Only that account, administrators and the system may enter the lab.
icacls $folder /inheritance:r /grant:r "$($account.UserName):(OI)(CI)F" '*S-1-5-32-544:(OI)(CI)F' '*S-1-5-18:(OI)(CI)F'
if ($LASTEXITCODE) { throw 'The lab folder could not be protected.' }

$task = @{
    TaskName = 'Hardware MCP'
    Action   = New-ScheduledTaskAction -Execute $Hwmcp -Argument "serve --lab `"$folder`" --port $Port"
    Trigger  = New-ScheduledTaskTrigger -AtStartup
    # A task is otherwise ended after three days or on battery, and runs below normal priority.
    Settings = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) -Priority 4 `
        -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries `
        -RestartCount 999 -RestartInterval (New-TimeSpan -Minutes 1)
    User     = $account.UserName
    Password = $account.GetNetworkCredential().Password
}
Register-ScheduledTask @task | Start-ScheduledTask

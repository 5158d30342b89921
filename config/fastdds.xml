<?xml version="1.0" encoding="UTF-8"?>
<!-- Our nodes load this by themselves. Fast DDS's default shared memory is smaller than one 1080p
     frame and loses most best-effort ones, and only a publisher can enlarge it. With none on offer,
     any driver sends over UDP, into a buffer as large as net.core.rmem_max allows. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="geoexplorer" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>udp</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
  <!-- A lost sample is sent again after this, and not after the default of 3 s. -->
  <publisher profile_name="geoexplorer_publisher" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod></times>
  </publisher>
</profiles>
